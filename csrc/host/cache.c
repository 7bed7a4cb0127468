#include "cache.h"
#include <stdlib.h>
#include <string.h>

#define MAX_CACHED_BYTES ((size_t)512 << 20)

struct mq_block {
    uint64_t key;         /* The block's address plus one; 0 marks a free slot. */
    unsigned char *bytes; /* Null if the block cannot be read whole. */
};

static struct mq_block *slot_for(struct mq_block *slots, size_t capacity, uint64_t key)
{
    size_t index = (size_t)((key * 0x9E3779B97F4A7C15U) >> 36) & (capacity - 1);
    while (slots[index].key && slots[index].key != key)
        index = (index + 1) & (capacity - 1);
    return &slots[index];
}

static bool grow(struct mq_cache *cache)
{
    size_t capacity = cache->capacity ? cache->capacity * 4 : 256;
    struct mq_block *slots = calloc(capacity, sizeof *slots);
    if (!slots)
        return false;
    for (size_t i = 0; i < cache->capacity; i++)
        if (cache->slots[i].key)
            *slot_for(slots, capacity, cache->slots[i].key) = cache->slots[i];
    free(cache->slots);
    cache->slots = slots;
    cache->capacity = capacity;
    return true;
}

static const unsigned char *block_at(struct mq_cache *cache, uint64_t address)
{
    if (cache->used * cache->block_size >= MAX_CACHED_BYTES)
        mq_cache_clear(cache);
    if (cache->used * 2 >= cache->capacity && !grow(cache))
        return NULL;
    struct mq_block *slot = slot_for(cache->slots, cache->capacity, address + 1);
    if (!slot->key) {
        unsigned char *bytes = malloc(cache->block_size);
        if (bytes && !cache->target->read(cache->target->context, address, cache->block_size, bytes)) {
            free(bytes);
            bytes = NULL;
        }
        *slot = (struct mq_block){address + 1, bytes};
        cache->used++;
    }
    return slot->bytes;
}

bool mq_cache_read(struct mq_cache *cache, uint64_t address, size_t size, void *bytes)
{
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
    for (size_t i = 0; i < cache->capacity; i++)
        free(cache->slots[i].bytes);
    free(cache->slots);
    cache->slots = NULL;
    cache->capacity = cache->used = 0;
}
