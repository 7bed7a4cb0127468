/* Where a target's modules and functions lie, from the loader's list and each module's .eh_frame_hdr. */
#ifndef MPIQUEUES_CODE_H
#define MPIQUEUES_CODE_H

#include "processor.h"
#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MQA_MAX_SEGMENTS = 32, MQA_MAX_READ = 1 << 19 };

struct mqa_memory {
    void *context;
    bool (*read)(void *context, uint64_t address, size_t size, void *bytes); /* All of the bytes, or false. */
    uint64_t loader; /* The address of `_r_debug`, or 0. */
    const struct mqa_processor *processor;
};

struct mqa_module {
    const struct mqa_memory *memory;
    uint64_t bias; /* What was added to its link-time addresses. */
    size_t segment_count;
    Elf64_Phdr segments[MQA_MAX_SEGMENTS];
};

struct mqa_function {
    uint64_t start, size;
    uint64_t handlers; /* Its table of exception handlers, or 0. */
    bool is_fragment;  /* It starts with a frame already made: a cold part of another function. */
};

static inline bool mqa_read(const struct mqa_memory *memory, uint64_t address, size_t size, void *bytes)
{
    return address + size >= address && memory->read(memory->context, address, size, bytes);
}

bool mqa_find_module(const struct mqa_memory *memory, uint64_t code, struct mqa_module *module);
bool mqa_is_code(const struct mqa_module *module, uint64_t address);
/* Whether the program cannot write to an address in this module. */
bool mqa_is_constant(const struct mqa_module *module, uint64_t address);
bool mqa_find_function(const struct mqa_module *module, uint64_t address, struct mqa_function *function);
/* False if the table cannot be read whole, or if `visit` says so. */
bool mqa_visit_handlers(const struct mqa_module *module, const struct mqa_function *function,
                        bool (*visit)(void *context, uint64_t address), void *context);
/* The slot through which a stub of the procedure linkage table jumps; 0 for other code. */
uint64_t mqa_slot_of_stub(const struct mqa_module *module, uint64_t address);
/* Where a stub of the procedure linkage table leads. Any other address is returned as it is. */
uint64_t mqa_behind_stub(const struct mqa_module *module, uint64_t address);

#endif
