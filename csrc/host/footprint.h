/* A copy of just the memory that the readers will want, so that a process with long queues is paused only
 * for as long as the copying takes.
 *
 * A footprint is a target. First it passes reads on to a running process, and notes the lines that they
 * touch. Then `mq_footprint_copy` takes those lines from the paused process, and from then on it serves
 * them alone. A read of anything else sets `missed`: the process had moved on, and the walk is worthless. */
#ifndef MPIQUEUES_FOOTPRINT_H
#define MPIQUEUES_FOOTPRINT_H

#include "cache.h"

enum { MQ_MAX_STACKS = 1024 };

struct mq_footprint {
    struct mq_target target; /* Itself, as a target. */
    struct mq_target live;
    struct mq_cache cache;
    struct mq_page *pages; /* A hash table. */
    struct mq_page *latest;
    size_t capacity, count;
    uint64_t *addresses; /* Of the pages, in order. */
    unsigned char *lines, *scratch;
    size_t size; /* Of `lines`. */
    uint64_t stack_pointers[MQ_MAX_STACKS];
    size_t stack_count;
    bool wants_stacks, copied, missed;
};

/* Null if there is no memory. */
struct mq_footprint *mq_footprint_create(const struct mq_target *live);
/* Makes room for the copy before the pause. False if there is none, and the footprint is then of no use. */
bool mq_footprint_reserve(struct mq_footprint *footprint);
void mq_footprint_copy(struct mq_footprint *footprint);
void mq_footprint_destroy(struct mq_footprint *footprint);

#endif
