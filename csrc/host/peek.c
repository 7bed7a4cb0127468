#include "peek.h"
#include "cache.h"
#include <limits.h>

#define MAX_STRINGS 10000
#define BLOCK_SIZE 512

static uint64_t pointer_at(struct mq_cache *cache, const struct mq_abi *abi, uint64_t address)
{
    unsigned char bytes[sizeof(uint64_t)];
    size_t size = (size_t)abi->sizes.pointer_size;
    uint64_t value = 0;
    if (size <= sizeof bytes && mq_cache_read(cache, address, size, bytes))
        for (size_t i = 0; i < size; i++)
            value = value << 8 | bytes[abi->big_endian ? i : size - 1 - i];
    return value;
}

static void emit_string(struct mq_cache *cache, uint64_t address, mq_string_sink *sink, void *context)
{
    char text[PATH_MAX];
    for (size_t i = 0; address && i < sizeof text && mq_cache_read(cache, address + i, 1, &text[i]); i++)
        if (!text[i]) {
            if (i)
                sink(context, text);
            return;
        }
}

void mq_peek_strings(const struct mq_target *target, const struct mq_abi *abi, const char *symbol,
                     int indirection, mq_string_sink *sink, void *context)
{
    struct mq_cache cache = {.target = target, .block_size = BLOCK_SIZE, .slots = MQ_FEW_SLOTS};
    uint64_t address;
    if (!target->symbol(target->context, symbol, &address))
        return;
    if (indirection > 0)
        address = pointer_at(&cache, abi, address);
    if (indirection < 2)
        emit_string(&cache, address, sink, context);
    for (uint64_t i = 0; indirection == 2 && address && i < MAX_STRINGS; i++) {
        uint64_t string = pointer_at(&cache, abi, address + i * (uint64_t)abi->sizes.pointer_size);
        if (!string)
            break;
        emit_string(&cache, string, sink, context);
    }
    mq_cache_clear(&cache);
}
