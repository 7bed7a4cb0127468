/* A hash table from numbers to records. All zeros is an empty one. Use it under the lock. */
#ifndef MPIQUEUES_TRACKER_TABLE_H
#define MPIQUEUES_TRACKER_TABLE_H

#include "root.h"

struct mqt_slot {
    uint64_t key;
    void *value; /* Null in an empty slot. */
};

struct mqt_table {
    struct mqt_slot *slots;
    uint32_t mask, count;
    struct mqt_slot last; /* What `mqt_recall` last found. */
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

/* For going through them all. */
static inline uint32_t mqt_slot_count(const struct mqt_table *table)
{
    return table->slots ? table->mask + 1 : 0;
}

/* Replaces what the key had. False if there is no memory. */
bool mqt_put(struct mqt_table *table, uint64_t key, void *value);
void mqt_clear(struct mqt_table *table);

/* `mqt_get` for a table that is mostly asked the same again. */
MQT_INLINE void *mqt_recall(struct mqt_table *table, uint64_t key)
{
    if (MQT_RARELY(table->last.key != key || !table->last.value))
        table->last = (struct mqt_slot){key, mqt_get(table, key)};
    return table->last.value;
}

bool mqt_grow(struct mqt_table *table);
void mqt_close_gap(struct mqt_table *table, uint32_t gap);

/* The key's slot, with room to fill it. Null if there is no memory. */
MQT_INLINE struct mqt_slot *mqt_reserve(struct mqt_table *table, uint64_t key)
{
    return MQT_RARELY(table->count >= table->mask / 2) && !mqt_grow(table) ? NULL : mqt_slot(table, key);
}

MQT_INLINE void mqt_fill(struct mqt_table *table, struct mqt_slot *slot, uint64_t key, void *value)
{
    table->count += !slot->value;
    table->last.value = NULL;
    *slot = (struct mqt_slot){key, value};
}

/* Only if the key still has this value: MPI may have given the handle to another thread's object. */
MQT_INLINE void mqt_remove(struct mqt_table *table, uint64_t key, const void *value)
{
    struct mqt_slot *slot = table->slots ? mqt_slot(table, key) : NULL;
    if (MQT_RARELY(!slot || slot->value != value))
        return;
    uint32_t index = (uint32_t)(slot - table->slots);
    slot->value = table->last.value = NULL;
    table->count--;
    if (MQT_RARELY(table->slots[(index + 1) & table->mask].value))
        mqt_close_gap(table, index);
}

#endif
