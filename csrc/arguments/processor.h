/* What the recovery knows of a processor, which need not be the one that it runs on. */
#ifndef MPIQUEUES_PROCESSOR_H
#define MPIQUEUES_PROCESSOR_H

#include "decode.h"

enum { MQA_MAX_SAVED = 13, MQA_STUB_BYTES = 12 };

struct mqa_processor {
    uint16_t machine;                /* ELF's number for it. */
    uint32_t jump_slot, global_data; /* Its relocations that fill a slot with a function's address. */
    int register_count;
    uint8_t frame_pointer;
    uint64_t callee_saved;
    /* A frame's registers, in the order of mpiqueues/base/architectures.py. The last is the stack pointer. */
    int saved_count;
    uint8_t saved[MQA_MAX_SAVED];
    int argument_register_count;
    uint8_t argument_registers[8];
    /* If so, a call pushes its return address, and arguments are pushed. If not, the return address is a
     * frame's last register but one, and the bottom of a frame is kept for arguments. */
    bool pushes;
    /* Whether the entries of a `switch`'s table can be told from other data. */
    bool has_plain_tables;
    /* Decodes the instruction at the start of `bytes` into at most MQA_MAX_STEPS steps, and returns how many:
     * 0 if it cannot. Only the last has a length. Not for several threads at once. */
    int (*decode)(const uint8_t *bytes, size_t size, uint64_t address, struct mqa_instruction *steps);
    /* The slot through which the stub of the procedure linkage table at an address jumps; 0 for other code.
     */
    uint64_t (*slot_of_stub)(const uint8_t stub[MQA_STUB_BYTES], uint64_t address);
};

extern const struct mqa_processor mqa_x86_64, mqa_aarch64;

#endif
