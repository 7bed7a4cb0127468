/* Our extension to MQS: optional entry points for what MQS has no field for. */
#ifndef MPIQUEUES_MQSX_H
#define MPIQUEUES_MQSX_H

#include "fields.h"
#include "mqs.h"
#include <stdint.h>

#define MQSX_VERSION 1

/* Past these, a list is cut short and marked incomplete. */
#define MQSX_MAX_OPERATIONS 1000000
#define MQSX_MAX_COMMUNICATORS 100000
#define MQSX_MAX_RANKS (1 << 24)

/* Why a provider of ours has no queues for a process. mpiqueues/readers/host.py mirrors these. */
enum {
    MQSX_ABSENT = MQS_FIRST_USER_CODE, /* The process does not hold what this provider reads. */
    MQSX_PHASE,                        /* Before MPI_Init or after MPI_Finalize. */
    MQSX_TRANSPORT,                    /* The queues live where no MQS library can see them. */
    MQSX_UNSUPPORTED,                  /* A version or a matching engine that it does not know. */
    MQSX_LAYOUT,                       /* Structures are not as expected, or cannot be read. */
    MQSX_NO_MEMORY,
    MQSX_PARTIAL, /* Communicators can be listed, but some or all operations are another reader's to find. */
};

enum mqsx_kind {
    MQSX_NUMBER,   /* `number`, signed */
    MQSX_UNSIGNED, /* `number`, to be read as unsigned: an address or a digest */
    MQSX_FLAG,     /* `number`, zero or not */
    MQSX_TEXT,     /* `text`, terminated, in any encoding */
    MQSX_OBJECT,   /* Facts with keys follow, up to the matching MQSX_END. */
    MQSX_LIST,     /* Facts without keys follow, up to the matching MQSX_END. */
    MQSX_END,
};

/* Keys are the field names of mpiqueues/model/__init__.py. What is not known is left out. */
typedef struct {
    const char *key;
    int kind;
    int64_t number;
    const char *text;
} mqsx_fact;

/* Every provider answers "process", and "communicator" and "operation" for the ones that its
 * iterators last returned. Other subjects are its own, and may be asked even if it has no queues. */
typedef struct {
    char subject[24];
    uint64_t arguments[3];
} mqsx_question;

/* The fact, and what it points to, last only for the call. */
typedef void mqsx_sink(void *context, const mqsx_fact *fact);

/* What a reader found by searching, and is handed again as the symbol MQSX_FOUND + name. */
#define MQSX_FOUND "mpiqueues_found_"
#define MQSX_MAX_FOUND 32
typedef struct {
    char name[40];
    uint64_t value;
} mqsx_found;

/* A whole queue at once. It lasts until the list of communicators is updated. */
typedef struct {
    const struct mq_operation *operations;
    const uint32_t *indices; /* Of the queue's operations, in order. */
    size_t count;
    const char *const *names;
    size_t name_count;
} mqsx_queue;

/* `mqsx_get_queue` serves the current communicator, and returns what would have ended its iterator.
 * `mqsx_describe` returns MQS_NO_INFORMATION for a version or a subject that the provider does not know. */
#define MQSX_ENTRY_POINTS(X)                                                                                 \
    X(0, int, mqsx_describe,                                                                                 \
      (mqs_process * process, int version, const mqsx_question *question, mqsx_sink *sink, void *context))   \
    X(0, int, mqsx_get_queue, (mqs_process * process, size_t operation_size, int queue, mqsx_queue *result))

#endif
