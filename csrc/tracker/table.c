#include "table.h"
#include "memory.h"

void mqt_clear(struct mqt_table *table)
{
    mqt_release(table->slots, ((size_t)table->mask + 1) * sizeof *table->slots);
    *table = (struct mqt_table){0};
}

static bool grow(struct mqt_table *table)
{
    struct mqt_table larger = {.mask = 2 * table->mask + 1, .count = table->count};
    larger.mask |= 7;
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
    if (table->count >= table->mask / 2 && !grow(table))
        return false;
    struct mqt_slot *slot = mqt_slot(table, key);
    table->count += !slot->value;
    *slot = (struct mqt_slot){key, value};
    return true;
}

void mqt_remove(struct mqt_table *table, uint64_t key, const void *value)
{
    struct mqt_slot *slots = table->slots, *slot = slots ? mqt_slot(table, key) : NULL;
    if (!slot || slot->value != value)
        return;
    /* Close the gap, so that a long run of requests leaves no tombstones to search through. */
    uint32_t mask = table->mask, gap = (uint32_t)(slot - slots);
    for (uint32_t i = (gap + 1) & mask; slots[i].value; i = (i + 1) & mask)
        if (((i - mqt_home(table, slots[i].key)) & mask) >= ((i - gap) & mask)) {
            slots[gap] = slots[i];
            gap = i;
        }
    slots[gap].value = NULL;
    table->count--;
}
