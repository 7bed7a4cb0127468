#include "facts.h"
#include "operation.h"
#include <stdlib.h>
#include <string.h>

#define MAX_FACTS ((size_t)32 * MQSX_MAX_OPERATIONS)
#define MAX_TEXTS ((size_t)256 << 20)

/* clang-format off */
#define FIELD(kind, name) .name = {#name},
#define CHOICE_FIELD(name, CHOICE) .name = {#name, MQ_TEXTS_OF(CHOICE)},
#define RECORD(record, FIELDS) .record = {FIELDS(FIELD, CHOICE_FIELD)},
const struct mq_fields mq_fields = {MQ_RECORDS(RECORD)};
/* clang-format on */

struct mq_stored_fact {
    const char *key;
    int64_t number; /* For a text, its offset in `texts`. */
    int kind;
};

void *mq_grow(void *items, size_t count, size_t *capacity, size_t item_size, size_t limit)
{
    if (count >= limit)
        return NULL;
    if (count < *capacity)
        return items;
    size_t wanted = 2 * count + 64;
    if (wanted > limit)
        wanted = limit;
    items = realloc(items, wanted * item_size);
    if (items)
        *capacity = wanted;
    return items;
}

static void put(struct mq_facts *facts, const char *key, int kind, int64_t number)
{
    struct mq_stored_fact *items =
        mq_grow(facts->items, facts->count, &facts->capacity, sizeof *items, MAX_FACTS);
    if (!items) {
        facts->full = true;
        return;
    }
    facts->items = items;
    items[facts->count++] = (struct mq_stored_fact){key, number, kind};
}

void mq_put_number(struct mq_facts *facts, mq_number_field field, int64_t number)
{
    put(facts, field.key, MQSX_NUMBER, number);
}

void mq_put_unsigned(struct mq_facts *facts, mq_unsigned_field field, uint64_t number)
{
    put(facts, field.key, MQSX_UNSIGNED, (int64_t)number);
}

void mq_put_flag(struct mq_facts *facts, mq_flag_field field, bool flag)
{
    put(facts, field.key, MQSX_FLAG, flag);
}

void mq_put_object(struct mq_facts *facts, mq_object_field field)
{
    put(facts, field.key, MQSX_OBJECT, 0);
}

void mq_put_list(struct mq_facts *facts, mq_list_field field)
{
    put(facts, field.key, MQSX_LIST, 0);
}

void mq_put_end(struct mq_facts *facts)
{
    put(facts, NULL, MQSX_END, 0);
}

static void put_text(struct mq_facts *facts, const char *key, const char *text)
{
    size_t size = strlen(text) + 1;
    char *texts = mq_grow(facts->texts, facts->text_size + size, &facts->text_capacity, 1, MAX_TEXTS);
    if (!texts) {
        facts->full = true;
        return;
    }
    facts->texts = texts;
    memcpy(texts + facts->text_size, text, size);
    put(facts, key, MQSX_TEXT, (int64_t)facts->text_size);
    facts->text_size += size;
}

void mq_put_text(struct mq_facts *facts, mq_text_field field, const char *text)
{
    put_text(facts, field.key, text);
}

void mq_put_choice(struct mq_facts *facts, mq_choice_field field, unsigned choice)
{
    const char *text = mq_choice_text(field.texts, choice);
    if (text)
        put_text(facts, field.key, text);
}

void mq_put_site(struct mq_facts *facts, mq_site_field field, uint64_t address)
{
    if (!address)
        return;
    put(facts, field.key, MQSX_OBJECT, 0);
    put(facts, "address", MQSX_UNSIGNED, (int64_t)address);
    mq_put_end(facts);
}

void mq_put_fact(void *facts, const mqsx_fact *fact)
{
    if (fact->kind == MQSX_TEXT)
        put_text(facts, fact->key, fact->text);
    else
        put(facts, fact->key, fact->kind, fact->number);
}

void mq_put_item_object(struct mq_facts *facts)
{
    put(facts, NULL, MQSX_OBJECT, 0);
}

void mq_put_item_number(struct mq_facts *facts, int64_t number)
{
    put(facts, NULL, MQSX_NUMBER, number);
}

void mq_put_item_text(struct mq_facts *facts, const char *text)
{
    put_text(facts, NULL, text);
}

void mq_put_item_range(struct mq_facts *facts, int64_t first, int64_t last, int64_t stride)
{
    put(facts, NULL, MQSX_LIST, 0);
    mq_put_item_number(facts, first);
    mq_put_item_number(facts, last);
    mq_put_item_number(facts, first == last ? 1 : stride);
    mq_put_end(facts);
}

void mq_put_ranges(struct mq_facts *facts, mq_ranks_field field)
{
    put(facts, field.key, MQSX_LIST, 0);
}

void mq_put_ranks(struct mq_facts *facts, mq_ranks_field field, const int32_t *ranks, size_t count)
{
    mq_put_ranges(facts, field);
    for (size_t first = 0, last; first < count; first = last + 1) {
        int64_t stride = first + 1 < count ? (int64_t)ranks[first + 1] - ranks[first] : 0;
        last = first;
        while (stride && ranks[last] >= 0 && last + 1 < count && ranks[last + 1] >= 0 &&
               (int64_t)ranks[last + 1] - ranks[last] == stride)
            last++;
        mq_put_item_range(facts, ranks[first], ranks[last], stride);
    }
    mq_put_end(facts);
}

void mq_put_again(struct mq_facts *facts, struct mq_span span)
{
    for (size_t i = span.first; i < span.end && !facts->full; i++)
        put(facts, facts->items[i].key, facts->items[i].kind, facts->items[i].number);
}

void mq_set_number(struct mq_facts *facts, size_t index, int64_t number)
{
    facts->items[index].number = number;
}

size_t mq_facts_get(const struct mq_facts *facts, size_t index, mqsx_fact *fact)
{
    const struct mq_stored_fact *stored = &facts->items[index];
    *fact = (mqsx_fact){stored->key, stored->kind, stored->number,
                        stored->kind == MQSX_TEXT ? facts->texts + stored->number : NULL};
    return index + 1;
}

size_t mq_facts_find(const struct mq_facts *facts, struct mq_span span, const char *key)
{
    int depth = 0;
    for (size_t i = span.first; i < span.end; i++) {
        const struct mq_stored_fact *fact = &facts->items[i];
        if (depth == 0 && fact->key && fact->key[0] == key[0] && strcmp(fact->key, key) == 0)
            return i;
        depth += (fact->kind == MQSX_OBJECT || fact->kind == MQSX_LIST) - (fact->kind == MQSX_END);
    }
    return span.end;
}

void mq_facts_release(struct mq_facts *facts)
{
    free(facts->items);
    free(facts->texts);
    *facts = (struct mq_facts){0};
}
