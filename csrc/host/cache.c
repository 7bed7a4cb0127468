#include "cache.h"
#include <stdlib.h>
#include <string.h>

/* A key is a block's address plus one of these, or 0 in a free slot. */
enum { HELD = 1, UNREADABLE = 2 };
/* Once a walk has proved long, a miss right beside the last load reads a whole group of pages. A list that
 * strides through a pool would use little of each group, and must not. */
enum { PAGE = 4096, GROUP = MQ_MAX_TRANSFER, MISSES_OF_A_LONG_WALK = 64, LONG_READ = 4 * PAGE };

static uint32_t *place_of(const struct mq_cache *cache, uint64_t address)
{
    return &cache->places[(address >> __builtin_ctzll(cache->block_size)) & (cache->slots - 1)];
}

/* A single block that cannot be read is remembered as such. */
static bool load(struct mq_cache *cache, uint64_t address, size_t size)
{
    size_t count = size / cache->block_size;
    size_t slot = cache->next_slot + count <= cache->slots ? cache->next_slot : 0;
    bool readable =
        cache->target->read(cache->target->context, address, size, cache->blocks + slot * cache->block_size);
    cache->loaded_start = address;
    cache->loaded_end = address + size;
    if (!readable && count > 1) {
        memset(&cache->keys[slot], 0, count * sizeof *cache->keys);
        return false;
    }
    for (size_t done = 0; done < size; done += cache->block_size, slot++) {
        cache->keys[slot] = address + done + (readable ? HELD : UNREADABLE);
        *place_of(cache, address + done) = (uint32_t)slot;
    }
    cache->next_slot = slot;
    return readable;
}

static bool allocate(struct mq_cache *cache)
{
    cache->places = calloc(cache->slots, sizeof *cache->places);
    cache->keys = malloc(cache->slots * sizeof *cache->keys);
    cache->blocks = malloc(cache->slots * cache->block_size);
    if (!cache->places || !cache->keys || !cache->blocks) {
        mq_cache_clear(cache);
        return false;
    }
    cache->keys[0] = 0; /* Every place starts by naming this slot. The others are named only once filled. */
    return true;
}

/* Null if the block cannot be read whole. */
static const unsigned char *block_at(struct mq_cache *cache, uint64_t address)
{
    if (!cache->keys && !allocate(cache))
        return NULL;
    const uint32_t *slot = place_of(cache, address);
    if (cache->keys[*slot] != address + HELD && cache->keys[*slot] != address + UNREADABLE) {
        bool is_next = address == cache->loaded_end || address + PAGE == cache->loaded_start;
        bool reads_ahead = ++cache->misses > MISSES_OF_A_LONG_WALK && cache->block_size == PAGE && is_next;
        if (!reads_ahead || !load(cache, address - address % GROUP, GROUP))
            load(cache, address, cache->block_size);
    }
    return cache->keys[*slot] == address + HELD ? cache->blocks + *slot * cache->block_size : NULL;
}

/* Nearly every read is a few bytes of a block that is held. */
static bool read_held(const struct mq_cache *cache, uint64_t address, size_t size, void *bytes)
{
    size_t offset = (size_t)(address & (cache->block_size - 1));
    if (!cache->keys || size > cache->block_size - offset)
        return false;
    size_t slot = *place_of(cache, address);
    if (cache->keys[slot] != address - offset + HELD)
        return false;
    mq_copy(bytes, cache->blocks + slot * cache->block_size + offset, size);
    return true;
}

bool mq_cache_read(struct mq_cache *cache, uint64_t address, size_t size, void *bytes)
{
    if (read_held(cache, address, size, bytes))
        return true;
    /* A search through a library's constants would fill the cache with what is never read again. */
    if (cache->block_size == PAGE && size >= LONG_READ && size <= MQ_MAX_TRANSFER &&
        address + size > address && cache->target->read(cache->target->context, address, size, bytes))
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
    free(cache->places);
    free(cache->keys);
    free(cache->blocks);
    cache->next_slot = 0;
    cache->places = NULL;
    cache->keys = NULL;
    cache->blocks = NULL;
}
