/* Blocks of target memory, kept for the length of one walk. When it is full, the oldest give way. */
#ifndef MPIQUEUES_CACHE_H
#define MPIQUEUES_CACHE_H

#include "target.h"
#include <string.h>

/* Our readers pass over a pool once or twice. A vendor's library may scan it again for each communicator. */
enum { MQ_FEW_SLOTS = 256, MQ_READER_SLOTS = 1 << 12, MQ_VENDOR_SLOTS = 1 << 17 };

struct mq_cache {
    const struct mq_target *target;
    size_t block_size; /* A power of two, or 0 to pass every read through. */
    size_t slots;      /* One of the constants above. */
    /* Blocks are stored in the order in which they were read, so a short walk touches little memory. Each
     * address has one entry in `places`, which says in which slot it was last stored. */
    uint32_t *places;
    uint64_t *keys;
    unsigned char *blocks;
    size_t next_slot;
    uint64_t misses, loaded_start, loaded_end;
};

/* A vendor's library makes millions of reads of one integer. With a constant size, a copy is one instruction.
 */
static inline void mq_copy(void *to, const void *from, size_t size)
{
    if (size == sizeof(uint64_t))
        memmove(to, from, sizeof(uint64_t));
    else if (size == sizeof(uint32_t))
        memmove(to, from, sizeof(uint32_t));
    else
        memmove(to, from, size);
}

/* On failure the bytes are zeroed, since some libraries do not look at the result. */
bool mq_cache_read(struct mq_cache *cache, uint64_t address, size_t size, void *bytes);
void mq_cache_clear(struct mq_cache *cache);

#endif
