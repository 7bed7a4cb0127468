/* A hash table from numbers to records. All zeros is an empty one. Use it under the lock. */
#ifndef MPIQUEUES_TRACKER_TABLE_H
#define MPIQUEUES_TRACKER_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct mqt_slot {
    uint64_t key;
    void *value; /* Null in an empty slot. */
};

struct mqt_table {
    struct mqt_slot *slots;
    uint32_t mask, count;
};

static inline uint32_t mqt_home(const struct mqt_table *table, uint64_t key)
{
    return (uint32_t)(key * 0x9E3779B97F4A7C15u >> 36) & table->mask;
}

/* The key's slot, or the empty one where it would go. The table must have slots. */
static inline struct mqt_slot *mqt_slot(const struct mqt_table *table, uint64_t key)
{
    uint32_t index = mqt_home(table, key);
    while (table->slots[index].value && table->slots[index].key != key)
        index = (index + 1) & table->mask;
    return &table->slots[index];
}

static inline void *mqt_get(const struct mqt_table *table, uint64_t key)
{
    return table->slots ? mqt_slot(table, key)->value : NULL;
}

/* Replaces what the key had. False if there is no memory. */
bool mqt_put(struct mqt_table *table, uint64_t key, void *value);
/* Only if the key still has this value: MPI may have given the handle to another thread's object. */
void mqt_remove(struct mqt_table *table, uint64_t key, const void *value);
void mqt_clear(struct mqt_table *table);

#endif
