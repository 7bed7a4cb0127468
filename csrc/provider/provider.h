/* What our providers share. Each defines the `provider_` names below, which read a whole snapshot at
 * once; entry.c serves it through the MQS entry points and the extension. */
#ifndef MPIQUEUES_PROVIDER_H
#define MPIQUEUES_PROVIDER_H

#include "facts.h"
#include "reader.h"

struct mq_communicator {
    struct mq_span facts;
    /* Reasons, as string literals. An unknown queue is not listed; an incomplete one is. */
    const char *unknown[MQS_QUEUES], *incomplete[MQS_QUEUES];
};

struct mq_operation {
    struct mq_span facts;
    size_t communicator;
    int queue;
    int64_t order;
};

struct mq_provider {
    struct mq_reader reader;
    struct mq_facts facts;
    void *state; /* The provider's own, from `provider_open` until `provider_close`. */
    struct mq_communicator *communicators;
    size_t communicator_count, communicator_capacity;
    struct mq_operation *operations;
    size_t operation_count, operation_capacity;
    const char *incomplete; /* Why communicators may be missing. */
    char refusal[512];
};

extern const char provider_version[];
/* Returns MQS_OK if there are queues to read, else what `mq_refuse` returned. */
int provider_open(struct mq_provider *provider);
/* Called only after `provider_open` succeeded, perhaps several times. */
void provider_read(struct mq_provider *provider);
/* Puts the facts that answer "process" or a subject of the provider's own, or returns false.
 * Called whether or not `provider_open` succeeded. */
bool provider_answer(struct mq_provider *provider, const mqsx_question *question);
void provider_close(struct mq_provider *provider);

/* Notes why there are no queues, as cause and remedy, and returns `code`. */
__attribute__((format(printf, 3, 4))) int mq_refuse(struct mq_provider *provider, int code,
                                                    const char *format, ...);

/* Each takes the facts put since `first_fact`, and at the limit marks the snapshot and returns false. */
bool mq_add_communicator(struct mq_provider *provider, size_t first_fact);
/* Within a queue, operations are listed by `order`, then as they were added. */
bool mq_add_operation(struct mq_provider *provider, size_t first_fact, size_t communicator, int queue,
                      int64_t order);
/* Marks a queue as read in part, on every communicator. */
void mq_mark_all(struct mq_provider *provider, int queue, const char *reason);

#endif
