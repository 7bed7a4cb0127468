/* A function's instructions, with those of its cold parts and of the functions that it ends in. */
#ifndef MPIQUEUES_LISTING_H
#define MPIQUEUES_LISTING_H

#include "code.h"

enum { MQA_MAX_PARTS = 24, MQA_NOWHERE = -1 };

enum mqa_mark {
    STARTS_BLOCK = 1,
    IS_DEAD_END = 2, /* The next instruction does not follow it. */
    IN_TABLE = 4,    /* A jump through a register or a table may lead here. */
    IS_HANDLER = 8,  /* An exception may lead here. */
};

struct mqa_listing {
    const struct mqa_module *module;
    struct mqa_part {
        struct mqa_function function;
        long first, end; /* Indexes of instructions. */
    } parts[MQA_MAX_PARTS];
    int part_count;
    struct mqa_instruction *instructions;
    uint8_t *marks;
    long count, capacity;
    bool has_tables;
};

/* False unless all of it could be decoded. Free the listing either way. Without `follows_jumps`, no other
 * function is decoded. */
bool mqa_list(struct mqa_listing *listing, const struct mqa_module *module,
              const struct mqa_function *function, bool follows_jumps);
/* Cuts the flow after calls that never return. Without this less is known, but nothing false. */
void mqa_mark_final_calls(struct mqa_listing *listing);
void mqa_free_listing(struct mqa_listing *listing);
/* The index of the instruction that starts at a link-time address, or MQA_NOWHERE. */
long mqa_index_of(const struct mqa_listing *listing, uint64_t address);

static inline bool mqa_is_direct_jump(const struct mqa_instruction *instruction)
{
    return (instruction->action == DO_JUMP || instruction->action == DO_BRANCH) &&
           instruction->from.kind == IS_NUMBER;
}

/* One through a slot of the global offset table is a call that does not return here. */
static inline bool mqa_is_computed_jump(const struct mqa_instruction *instruction)
{
    const struct mqa_operand *target = &instruction->from;
    return instruction->action == DO_JUMP && target->kind != IS_NUMBER && target->base != MODULE_BASE;
}

#endif
