#include "table.h"
#include "memory.h"

void mqt_clear(struct mqt_table *table)
{
    mqt_release(table->slots, ((size_t)table->mask + 1) * sizeof *table->slots);
    *table = (struct mqt_table){0};
}

bool mqt_grow(struct mqt_table *table)
{
    struct mqt_table larger = {.mask = 2 * table->mask + 1, .count = table->count};
    larger.mask |= 15;
    larger.slots = mqt_allocate((uint64_t)larger.mask + 1, sizeof *larger.slots);
    if (!larger.slots)
        return false;
    for (size_t i = 0; table->slots && i <= table->mask; i++)
        if (table->slots[i].value)
            *mqt_slot(&larger, table->slots[i].key) = table->slots[i];
    mqt_clear(table);
    *table = larger;
    return true;
}

bool mqt_put(struct mqt_table *table, uint64_t key, void *value)
{
    struct mqt_slot *slot = mqt_reserve(table, key);
    if (slot)
        mqt_fill(table, slot, key, value);
    return slot;
}

/* So that a long run of requests leaves no tombstones to search through. */
void mqt_close_gap(struct mqt_table *table, uint32_t gap)
{
    struct mqt_slot *slots = table->slots;
    uint32_t mask = table->mask;
    for (uint32_t i = (gap + 1) & mask; slots[i].value; i = (i + 1) & mask)
        if (((i - mqt_home(table, slots[i].key)) & mask) >= ((i - gap) & mask)) {
            slots[gap] = slots[i];
            slots[i].value = NULL;
            gap = i;
        }
}
