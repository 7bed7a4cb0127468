/* What our providers share. Each defines the `provider_` names below, which read a whole snapshot at
 * once; entry.c serves it through the MQS entry points and the extension. */
#ifndef MPIQUEUES_PROVIDER_H
#define MPIQUEUES_PROVIDER_H

#include "facts.h"
#include "names.h"
#include "reader.h"

struct mq_communicator {
    struct mq_span facts;
    /* Reasons, as string literals. An unknown queue is not listed; an incomplete one is. */
    const char *unknown[MQS_QUEUES], *incomplete[MQS_QUEUES];
};

/* Where an operation belongs. */
struct mq_placement {
    int64_t order;
    uint32_t operation;
    uint32_t communicator : 30, queue : 2;
};

struct mq_provider {
    struct mq_reader reader;
    struct mq_facts facts;
    void *state; /* The provider's own, from `provider_open` until `provider_close`. */
    struct mq_communicator *communicators;
    size_t communicator_count, communicator_capacity;
    struct mq_operation *operations;
    struct mq_placement *placements; /* Beside the operations, until `provider_read` returns. */
    size_t operation_count, operation_capacity, placement_capacity;
    struct mq_names names;
    mqsx_found found[MQSX_MAX_FOUND];
    size_t found_count;
    const char *incomplete; /* Why communicators may be missing. */
    char refusal[512];
};

extern const char provider_version[];
/* Returns MQS_OK if there are queues to read, else what `mq_refuse` returned. */
int provider_open(struct mq_provider *provider);
/* Called only after `provider_open` returned MQS_OK or MQSX_PARTIAL, perhaps several times. */
void provider_read(struct mq_provider *provider);
/* Puts the facts that answer "process" or a subject of the provider's own, or returns false.
 * Called whether or not `provider_open` succeeded. */
bool provider_answer(struct mq_provider *provider, const mqsx_question *question);
void provider_close(struct mq_provider *provider);

/* Notes why there are no queues, as cause and remedy, and returns `code`. */
__attribute__((format(printf, 3, 4))) int mq_refuse(struct mq_provider *provider, int code,
                                                    const char *format, ...);

/* Takes the facts put since `first_fact`. At the limit, these two mark the snapshot and return false. */
bool mq_add_communicator(struct mq_provider *provider, size_t first_fact);
/* Within a queue, operations are listed by `order`, then as they were added. */
bool mq_add_operation(struct mq_provider *provider, const struct mq_operation *operation, size_t communicator,
                      int queue, int64_t order);
/* Marks a queue as read in part, on every communicator. */
void mq_mark_all(struct mq_provider *provider, int queue, const char *reason);

/* The number under which an operation holds a text. */
uint32_t mq_name(struct mq_provider *provider, const char *text);
/* Puts what is known of an operation, as the answer to a question. */
void mq_put_operation(struct mq_provider *provider, const struct mq_operation *operation);

/* What a search found is handed back at later looks at any process of the same build, and is kept in
 * recordings. So remember offsets, not addresses, and check a value again before believing it. */
void mq_remember(struct mq_provider *provider, const char *name, uint64_t value);
bool mq_recall(struct mq_provider *provider, const char *name, uint64_t *value);

#endif
