/* DWARF expressions, evaluated in one frame of a stopped thread. */
#ifndef MPIQUEUES_EXPRESSION_H
#define MPIQUEUES_EXPRESSION_H

#include "process.h"

struct mq_state {
    const struct mq_process *process;
    uint64_t registers[MQ_REGISTERS], cfa;
    uint64_t lost;       /* A bit for each register that unwinding could not recover. */
    uint64_t unusable;   /* A bit for each register that an expression must not use. */
    uint64_t frame_base; /* 0 where it is not known. */
    uint64_t bias;       /* What to add to the addresses in an expression. */
    uint64_t object;     /* The descriptor whose bounds are sought. */
    uint64_t page_address;
    unsigned char page[MQ_PAGE];
};

/* A word of the target's memory. The latest page is kept. */
bool mq_load(struct mq_state *state, uint64_t address, uint64_t *value);
/* Whether a location expression yields the value itself, and not its address. */
bool mq_yields_value(const Dwarf_Op *ops, size_t count);
/* With `is_location`, the result is the word at that location. False for an operation that it does not know.
 */
bool mq_evaluate(struct mq_state *state, const Dwarf_Op *ops, size_t count, bool is_location,
                 uint64_t *result);

#endif
