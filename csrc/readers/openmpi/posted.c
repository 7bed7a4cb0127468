#include "posted.h"
#include <stdlib.h>

/* The target chooses the addresses, so it could make them all collide. */
#define MAX_PROBES 1024

void ompi_add_posted(struct ompi_posted *posted, const struct ompi_receive *receive)
{
    struct ompi_receive *all =
        mq_grow(posted->receives, posted->count, &posted->capacity, sizeof *all, MQSX_MAX_OPERATIONS);
    if (!all)
        return;
    posted->receives = all;
    all[posted->count++] = *receive;
}

/* The entry that holds the address, else the free one for it, else null. */
static uint32_t *entry_for(const struct ompi_posted *posted, uint64_t address)
{
    size_t start = (size_t)(address * 0x9e3779b97f4a7c15U >> (64 - posted->bits));
    for (size_t i = 0; posted->table && i < MAX_PROBES; i++) {
        uint32_t *entry = &posted->table[(start + i) & (((size_t)1 << posted->bits) - 1)];
        if (!*entry || posted->receives[*entry - 1].address == address)
            return entry;
    }
    return NULL;
}

void ompi_index_posted(struct ompi_posted *posted)
{
    posted->bits = 1;
    while ((size_t)1 << posted->bits < 2 * posted->count)
        posted->bits++;
    posted->table = calloc((size_t)1 << posted->bits, sizeof *posted->table);
    for (size_t i = 0; i < posted->count; i++) {
        uint32_t *entry = entry_for(posted, posted->receives[i].address);
        if (entry)
            *entry = (uint32_t)i + 1;
    }
}

struct ompi_receive *ompi_find_posted(const struct ompi_posted *posted, uint64_t address)
{
    const uint32_t *entry = entry_for(posted, address);
    return entry && *entry ? &posted->receives[*entry - 1] : NULL;
}

void ompi_release_posted(struct ompi_posted *posted)
{
    free(posted->receives);
    free(posted->table);
}
