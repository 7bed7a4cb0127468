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

/* A field of fields.h. Each kind has a type of its own, so the wrong mq_put_ does not compile. */
#define MQ_FIELD(record, name) (mq_fields.record.name)

/* clang-format off */
typedef struct { const char *key; } mq_number_field;
typedef struct { const char *key; } mq_unsigned_field;
typedef struct { const char *key; } mq_flag_field;
typedef struct { const char *key; } mq_text_field;
typedef struct { const char *key; } mq_site_field;
typedef struct { const char *key; } mq_ranks_field;
typedef struct { const char *key; } mq_object_field;
typedef struct { const char *key; } mq_list_field;
typedef struct { const char *key; const char *const *texts; } mq_choice_field;

#define MQ_DECLARE_FIELD(kind, name) mq_##kind##_field name;
#define MQ_DECLARE_CHOICE(name, CHOICE) mq_choice_field name;
#define MQ_DECLARE_RECORD(record, FIELDS) struct { FIELDS(MQ_DECLARE_FIELD, MQ_DECLARE_CHOICE) } record;
extern const struct mq_fields { MQ_RECORDS(MQ_DECLARE_RECORD) } mq_fields;
/* clang-format on */

void mq_put_number(struct mq_facts *facts, mq_number_field field, int64_t number);
void mq_put_unsigned(struct mq_facts *facts, mq_unsigned_field field, uint64_t number);
void mq_put_flag(struct mq_facts *facts, mq_flag_field field, bool flag);
void mq_put_text(struct mq_facts *facts, mq_text_field field, const char *text);
/* Puts nothing for a number that is none of the choice's constants. */
void mq_put_choice(struct mq_facts *facts, mq_choice_field field, unsigned choice);
/* The return address of a call. Puts nothing for 0. */
void mq_put_site(struct mq_facts *facts, mq_site_field field, uint64_t address);
/* World ranks in order, with -1 for a process of another job. */
void mq_put_ranks(struct mq_facts *facts, mq_ranks_field field, const int32_t *ranks, size_t count);

/* Each of these four lasts until its `mq_put_end`. */
void mq_put_object(struct mq_facts *facts, mq_object_field field);
void mq_put_list(struct mq_facts *facts, mq_list_field field);
void mq_put_ranges(struct mq_facts *facts, mq_ranks_field field);
void mq_put_item_object(struct mq_facts *facts);
void mq_put_end(struct mq_facts *facts);

void mq_put_item_number(struct mq_facts *facts, int64_t number);
void mq_put_item_text(struct mq_facts *facts, const char *text);
void mq_put_item_range(struct mq_facts *facts, int64_t first, int64_t last, int64_t stride);
/* A sink whose context is a tape. The fact's key must outlast the tape. */
void mq_put_fact(void *facts, const mqsx_fact *fact);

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
