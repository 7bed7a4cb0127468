#include "set.h"
#include <stdlib.h>

bool ucx_set_add(struct ucx_set *set, uint64_t address)
{
    uint64_t *items = mq_grow(set->items, set->count, &set->capacity, sizeof *items, MQSX_MAX_OPERATIONS);
    if (!items)
        return false;
    set->items = items;
    items[set->count++] = address;
    set->is_sorted = false;
    return true;
}

static int compare(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

bool ucx_set_has(struct ucx_set *set, uint64_t address)
{
    if (!set->count)
        return false;
    if (!set->is_sorted)
        qsort(set->items, set->count, sizeof address, compare);
    set->is_sorted = true;
    return bsearch(&address, set->items, set->count, sizeof address, compare);
}
