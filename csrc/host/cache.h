/* Blocks of target memory, kept for the length of one look. */
#ifndef MPIQUEUES_CACHE_H
#define MPIQUEUES_CACHE_H

#include "target.h"

struct mq_cache {
    const struct mq_target *target;
    size_t block_size; /* A power of two, or 0 to pass every read through. */
    struct mq_block *slots;
    size_t capacity, used;
};

/* On failure the bytes are zeroed, since some libraries do not look at the result. */
bool mq_cache_read(struct mq_cache *cache, uint64_t address, size_t size, void *bytes);
void mq_cache_clear(struct mq_cache *cache);

#endif
