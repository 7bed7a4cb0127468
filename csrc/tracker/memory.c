#include "memory.h"
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

enum { CHUNK_SIZE = 1 << 16, SMALLEST_CLASS = 5, LARGEST_CLASS = 30 };

static struct mqt_chunk *newest[MQT_POOLS];
static void *spare[LARGEST_CLASS + 1]; /* Released blocks, by the power of two that is their size. */

static void *exhausted(void)
{
    if (mqt_process)
        mqt_process->exhausted = true;
    return NULL;
}

static struct mqt_chunk *map_chunk(enum mqt_pool pool, size_t size)
{
    int error = errno;
    struct mqt_chunk *chunk = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    errno = error;
    if (chunk == MAP_FAILED)
        return NULL;
    const struct mqt_chunk *next = mqt_pointer(mpiqueues_tracker.chunks);
    *chunk = (struct mqt_chunk){mqt_address(next), size, MQT_CHUNK_HEADER, next ? next->number + 1 : 1, pool};
    MQT_PUBLISH(mpiqueues_tracker.chunks, mqt_address(chunk));
    return chunk;
}

void *mqt_extend(enum mqt_pool pool, size_t size)
{
    struct mqt_chunk *chunk = newest[pool];
    if (size > CHUNK_SIZE / 2)
        chunk = map_chunk(pool, size + MQT_CHUNK_HEADER);
    else if (!chunk || chunk->used + size > chunk->size)
        chunk = newest[pool] = map_chunk(pool, CHUNK_SIZE);
    if (!chunk)
        return exhausted();
    chunk->used += size;
    return (char *)chunk + chunk->used - size;
}

void mqt_scan(enum mqt_pool pool, size_t size, void (*visit)(void *record, void *context), void *context)
{
    for (struct mqt_chunk *chunk = mqt_pointer(mpiqueues_tracker.chunks); chunk;
         chunk = mqt_pointer(chunk->next))
        for (size_t offset = MQT_CHUNK_HEADER; chunk->pool == pool && offset < chunk->used; offset += size)
            visit((char *)chunk + offset, context);
}

static int class_of(size_t size)
{
    int class = SMALLEST_CLASS;
    while (((size_t)1 << class) < size)
        class += 1;
    return class;
}

void *mqt_allocate(uint64_t count, size_t size)
{
    if (count > ((size_t)1 << LARGEST_CLASS) / size)
        return exhausted();
    size *= (size_t)count;
    int class = class_of(size);
    void **block = spare[class];
    if (!block)
        return mqt_extend(MQT_MIXED, (size_t)1 << class);
    spare[class] = *block;
    return memset(block, 0, size);
}

void mqt_release(void *block, size_t size)
{
    if (!block)
        return;
    int class = class_of(size);
    *(void **)block = spare[class];
    spare[class] = block;
}
