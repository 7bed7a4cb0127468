/* What is known at one place in a function: which registers and words of memory hold the same unknown
 * number, give or take a constant. */
#ifndef MPIQUEUES_STATE_H
#define MPIQUEUES_STATE_H

#include "processor.h"

enum { MQA_ARGUMENTS = 12, MQA_MAX_CELLS = 40 };

/* These mean the same throughout a function. Later symbols mean something only within one state. */
enum mqa_symbol {
    SYMBOL_ZERO,
    SYMBOL_MODULE,   /* The module's bias. */
    SYMBOL_STACK,    /* The stack pointer on entry. */
    SYMBOL_ARGUMENT, /* The function's first argument; the others follow. */
    SYMBOL_LOCAL = SYMBOL_ARGUMENT + MQA_ARGUMENTS,
    SYMBOL_FRESH = 1024 /* And on: made since the start of a block. */
};

/* What the upper half is, where only the lower 32 bits are those of the sum. */
enum mqa_width { WHOLE, ZERO_EXTENDED, SIGN_EXTENDED, LOWER_HALF };

struct mqa_value {
    uint64_t offset;
    uint32_t symbol, width;
};

struct mqa_cell {
    struct mqa_value address, content;
    uint32_t size;
    uint32_t is_pushed; /* An argument on the stack is the callee's to overwrite. */
};

struct mqa_state {
    struct mqa_value registers[MAX_REGISTERS]; /* Those that the processor lacks stay zero. */
    /* The lowest places in the frame, and among the arguments above it, whose address has been taken. */
    int64_t shared_locals, shared_arguments;
    uint64_t cell_count;
    struct mqa_cell cells[MQA_MAX_CELLS]; /* The oldest first. */
};

static inline struct mqa_value mqa_sum(uint32_t symbol, uint64_t offset)
{
    return (struct mqa_value){offset, symbol, WHOLE};
}

void mqa_state_on_entry(struct mqa_state *state, const struct mqa_processor *processor);
void mqa_state_unknown(struct mqa_state *state, const struct mqa_processor *processor);
/* Keeps what holds in both. Returns whether `state` changed. Its symbols end up below SYMBOL_FRESH. */
bool mqa_join(struct mqa_state *state, const struct mqa_state *other);
/* Whether it is a place in the frame that nothing outside the function can point to. */
bool mqa_is_private(const struct mqa_state *state, struct mqa_value address, uint32_t size);

#endif
