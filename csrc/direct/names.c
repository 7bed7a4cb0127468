#include "names.h"
#include <stdlib.h>
#include <string.h>

#define FIRST_CAPACITY 64

struct mq_name mq_name_key(const char *text, size_t length)
{
    uint32_t hash = 5381;
    for (size_t i = 0; i < length; i++)
        hash = hash * 33 + (unsigned char)text[i];
    return (struct mq_name){.text = text, .length = (uint32_t)length, .hash = hash ^ hash >> 15};
}

static struct mq_name *slot_for(const struct mq_names *names, struct mq_name key)
{
    for (size_t i = key.hash;; i++) {
        struct mq_name *slot = &names->slots[i & (names->capacity - 1)];
        if (!slot->text)
            return slot;
        if (slot->hash == key.hash && slot->length == key.length &&
            memcmp(slot->text, key.text, key.length) == 0)
            return slot;
    }
}

const struct mq_name *mq_names_find(const struct mq_names *names, struct mq_name key)
{
    const struct mq_name *slot = names->count ? slot_for(names, key) : NULL;
    return slot && slot->text ? slot : NULL;
}

static void grow(struct mq_names *names)
{
    struct mq_names larger = {.capacity = names->capacity ? names->capacity * 4 : FIRST_CAPACITY,
                              .count = names->count};
    larger.slots = calloc(larger.capacity, sizeof *larger.slots);
    if (!larger.slots)
        return;
    for (size_t i = 0; i < names->capacity; i++)
        if (names->slots[i].text)
            *slot_for(&larger, names->slots[i]) = names->slots[i];
    free(names->slots);
    *names = larger;
}

void mq_names_add(struct mq_names *names, struct mq_name key, uint64_t value)
{
    if (names->count * 4 >= names->capacity * 3)
        grow(names);
    if (names->count + 1 >= names->capacity)
        return;
    struct mq_name *slot = slot_for(names, key);
    if (slot->text)
        return;
    *slot = key;
    slot->value = value;
    names->count++;
}
