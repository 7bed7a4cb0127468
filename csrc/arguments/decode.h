/* Instructions, reduced to what the data flow needs. processor.h has the decoders. */
#ifndef MPIQUEUES_DECODE_H
#define MPIQUEUES_DECODE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* By x86-64's names, since some actions are only its own. aarch64 has more. */
enum mqa_register {
    RAX,
    RCX,
    RDX,
    RBX,
    RSP,
    RBP,
    RSI,
    RDI,
    R8,
    R9,
    R10,
    R11,
    R12,
    R13,
    R14,
    R15,
    STACK_POINTER = RSP, /* On every processor. */
    MAX_REGISTERS = 33,
    NO_REGISTER,
    MODULE_BASE /* As the base of an address that the code gives relative to itself. */
};

#define BIT(number) (UINT64_C(1) << (number))

enum { MQA_MAX_STEPS = 4 }; /* For one instruction. */

enum mqa_action {
    DO_OTHER,     /* Spoils `spoiled`, and `to` if that is memory. */
    DO_UNKNOWN,   /* Spoils `spoiled`, and any memory. */
    DO_UNDECODED, /* The same, and the frame's private words too. With any `used`, none stays private. */
    DO_PADDING,
    DO_MOVE,
    DO_SIGN_EXTEND,
    DO_ADDRESS,
    DO_PUSH,
    DO_POP,
    DO_LEAVE,
    DO_ADD,
    DO_SUBTRACT,
    DO_MULTIPLY,
    DO_AND,
    DO_OR,
    DO_XOR,
    DO_SHIFT_LEFT,
    DO_NEGATE,
    DO_SPREAD_SIGN,
    DO_DIVIDE,
    DO_QUOTIENT,
    DO_CALL,
    DO_JUMP,
    DO_BRANCH,
    DO_STOP
};

enum mqa_operand_kind { IS_OTHER, IS_REGISTER, IS_NUMBER, IS_MEMORY };

struct mqa_operand {
    uint64_t number;                        /* Or the displacement. A jump's target is a link-time address. */
    uint8_t kind, size, base, index, scale; /* A register operand is in `base`. */
};

struct mqa_instruction {
    uint64_t address;            /* At link time. */
    struct mqa_operand to, from; /* A jump, a call, a push and a division have only `from`. */
    struct mqa_operand left;     /* Of arithmetic, whose right operand is `from`. */
    uint64_t spoiled, used;      /* Sets of registers. Those in an address do not count as used. */
    uint8_t length, action;
};

#endif
