/* A growing tape of facts, from which the extension entry point answers. */
#ifndef MPIQUEUES_FACTS_H
#define MPIQUEUES_FACTS_H

#include "mqsx.h"
#include <stdbool.h>

struct mq_facts {
    struct mq_stored_fact *items;
    size_t count, capacity;
    char *texts;
    size_t text_size, text_capacity;
    bool full; /* Out of memory or over the limit: facts were dropped, and none can be trusted. */
};

/* The facts from `first` up to `end`, about one object. */
struct mq_span {
    size_t first, end;
};

/* Keys must be string literals, and null inside a list. Texts are copied. */
void mq_put_number(struct mq_facts *facts, const char *key, int64_t number);
void mq_put_unsigned(struct mq_facts *facts, const char *key, uint64_t number);
void mq_put_flag(struct mq_facts *facts, const char *key, bool flag);
void mq_put_text(struct mq_facts *facts, const char *key, const char *text);
void mq_put_object(struct mq_facts *facts, const char *key);
void mq_put_list(struct mq_facts *facts, const char *key);
void mq_put_end(struct mq_facts *facts);
/* A list of ranks as [first, last, stride] triples. */
void mq_put_ranks(struct mq_facts *facts, const char *key, const int32_t *ranks, size_t count);

/* Puts a copy of facts that are already on the tape. */
void mq_put_again(struct mq_facts *facts, struct mq_span span);
/* Changes a number or a flag that was put before it was known. */
void mq_set_number(struct mq_facts *facts, size_t index, int64_t number);

/* Returns the index after the fact. */
size_t mq_facts_get(const struct mq_facts *facts, size_t index, mqsx_fact *fact);
/* The index of a span's own fact with this key, or the span's end. */
size_t mq_facts_find(const struct mq_facts *facts, struct mq_span span, const char *key);
void mq_facts_release(struct mq_facts *facts);

/* Makes room for one more item, up to `limit` of them. Returns the array, or null. */
void *mq_grow(void *items, size_t count, size_t *capacity, size_t item_size, size_t limit);

#endif
