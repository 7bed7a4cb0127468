/* x86-64 instructions, reduced to what the data flow needs. Only decode.c knows Capstone. */
#ifndef MPIQUEUES_DECODE_H
#define MPIQUEUES_DECODE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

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
    REGISTER_COUNT,
    NO_REGISTER,
    MODULE_BASE /* As the base of an address that the code gives relative to itself. */
};

#define BIT(number) (1U << (number))
#define CALLEE_SAVED (BIT(RBX) | BIT(RBP) | BIT(R12) | BIT(R13) | BIT(R14) | BIT(R15) | BIT(RSP))

enum mqa_action {
    DO_OTHER,     /* Spoils `spoiled`, and `to` if that is memory. */
    DO_UNKNOWN,   /* Spoils `spoiled`, and any memory. */
    DO_UNDECODED, /* The same, and the frame's private words too. */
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
    uint16_t spoiled, used;      /* Sets of registers. Those in an address do not count as used. */
    uint8_t length, action;
};

/* Decodes the instruction at the start of `bytes`. Not for several threads at once. */
bool mqa_decode(const uint8_t *bytes, size_t size, uint64_t address, struct mqa_instruction *instruction);

#endif
