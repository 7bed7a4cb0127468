#include "cache.h"
#include <stdlib.h>
#include <string.h>

/* A key is a block's address plus one of these, or 0 in a free slot. */
enum { HELD = 1, UNREADABLE = 2 };
/* Once a walk has proved long, a miss right beside the last load reads a whole group of pages. A list that
 * strides through a pool would use little of each group, and must not. */
enum { PAGE = 4096, GROUP = MQ_MAX_TRANSFER, MISSES_OF_A_LONG_WALK = 64 };

static size_t slot_of(const struct mq_cache *cache, uint64_t address)
{
    return (size_t)(address >> __builtin_ctzll(cache->block_size)) & (cache->slots - 1);
}

static bool load(struct mq_cache *cache, uint64_t address, size_t size)
{
    size_t slot = slot_of(cache, address);
    bool readable =
        cache->target->read(cache->target->context, address, size, cache->blocks + slot * cache->block_size);
    cache->loaded_start = address;
    cache->loaded_end = address + size;
    for (size_t done = 0; done < size; done += cache->block_size)
        cache->keys[slot++] = readable ? address + done + HELD : 0;
    return readable;
}

/* Null if the block cannot be read whole. */
static const unsigned char *block_at(struct mq_cache *cache, uint64_t address)
{
    if (!cache->keys)
        cache->keys = calloc(cache->slots, sizeof *cache->keys);
    if (!cache->blocks)
        cache->blocks = malloc(cache->slots * cache->block_size);
    if (!cache->keys || !cache->blocks)
        return NULL;
    size_t slot = slot_of(cache, address);
    if (cache->keys[slot] != address + HELD && cache->keys[slot] != address + UNREADABLE) {
        bool is_next = address == cache->loaded_end || address + PAGE == cache->loaded_start;
        bool reads_ahead = ++cache->misses > MISSES_OF_A_LONG_WALK && cache->block_size == PAGE && is_next;
        bool is_held = reads_ahead && load(cache, address - address % GROUP, GROUP);
        if (!is_held && !load(cache, address, cache->block_size))
            cache->keys[slot] = address + UNREADABLE;
    }
    return cache->keys[slot] == address + HELD ? cache->blocks + slot * cache->block_size : NULL;
}

/* Nearly every read is a few bytes of a block that is held. */
static bool read_held(const struct mq_cache *cache, uint64_t address, size_t size, void *bytes)
{
    size_t offset = (size_t)(address & (cache->block_size - 1));
    if (!cache->keys || size > cache->block_size - offset)
        return false;
    size_t slot = slot_of(cache, address);
    if (cache->keys[slot] != address - offset + HELD)
        return false;
    memcpy(bytes, cache->blocks + slot * cache->block_size + offset, size);
    return true;
}

bool mq_cache_read(struct mq_cache *cache, uint64_t address, size_t size, void *bytes)
{
    if (read_held(cache, address, size, bytes))
        return true;
    size_t step = cache->block_size ? cache->block_size : MQ_MAX_TRANSFER;
    bool readable = address + size >= address;
    for (size_t done = 0; readable && done < size;) {
        uint64_t at = address + done;
        size_t offset = (size_t)(at & (step - 1));
        size_t length = size - done < step - offset ? size - done : step - offset;
        const unsigned char *block = cache->block_size ? block_at(cache, at - offset) : NULL;
        if (block)
            memcpy((char *)bytes + done, block + offset, length);
        else /* A core or a recording may hold just a part of a block. */
            readable = cache->target->read(cache->target->context, at, length, (char *)bytes + done);
        done += length;
    }
    if (!readable)
        memset(bytes, 0, size);
    return readable;
}

void mq_cache_clear(struct mq_cache *cache)
{
    free(cache->keys);
    free(cache->blocks);
    cache->keys = NULL;
    cache->blocks = NULL;
}
