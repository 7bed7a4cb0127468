/* The communicators and operations of one look, before they are handed to the host. */
#ifndef MPIQUEUES_MPICH_SNAPSHOT_H
#define MPIQUEUES_MPICH_SNAPSHOT_H

#include "../libfabric/libfabric.h"
#include "groups.h"

/* The low bits of a context id: one marks a collective's messages, the others MPICH's own communicators. */
enum { MPICH_COLLECTIVE_BIT = 1, MPICH_INNER_BITS = 0xf, MPICH_NO_CONTEXT = -1 };

struct mpich_communicator {
    uint64_t object; /* 0 for a context that has messages but no communicator. */
    int32_t send_context, receive_context, rank, size;
    bool is_inter, is_inner;
    struct mpich_map local, peers;
    /* An inner one is MPICH's own, such as that of a node's ranks. Its operations are listed in its owner. */
    struct mpich_communicator *owner;
    /* Its collective requests that are under way, and the handle of the last that was seen. */
    uint32_t collective_count, collective_request;
    size_t number; /* Among those that are listed. */
};

/* A send, a receive or an unexpected message. Its `peer` is a rank in the communicator that carries it. */
struct mpich_entry {
    struct mq_operation operation;
    int queue;
    int32_t context;
    uint64_t object, comm; /* The request and its communicator, or 0. */
    uint64_t next;         /* The request after it in its queue, if `is_queued`. */
    uint64_t twin;         /* A wildcard receive has one request for shared memory and one for the netmod. */
    int64_t order;
    bool is_queued, has_predecessor, is_in_netmod;
    bool is_found;  /* The netmod's own queues have it, and have given its `order` among their receives. */
    bool is_hidden; /* It is listed as part of another, or not at all. */
    struct mpich_communicator *listed_in;
};

struct mpich_snapshot {
    struct mpich_communicator *communicators; /* In order of receiving context. */
    struct mpich_communicator **by_object;
    size_t communicator_count, communicator_capacity;
    struct mpich_communicator strays[64];
    size_t stray_count;
    bool has_foreign_peers;

    /* The first `request_count` are in order of their requests' addresses. */
    struct mpich_entry *entries;
    size_t entry_count, entry_capacity, request_count;
    bool has_bare_sends, has_bare_receives; /* Some are listed with no envelope. */
    bool has_unplaced_collective, has_hidden_requests, has_generalized_requests, has_probed_message;

    const char *missing_communicators, *incomplete[MQS_QUEUES];
    struct ucx *ucx;
    const struct ucx_worker *worker; /* MPICH's first, if it uses UCX and that was read. */
    struct ofi ofi;                  /* Its first endpoint, if it uses libfabric and that was read. */
};

#define MPICH_BLANK_ENTRY ((struct mpich_entry){.operation = MQ_BLANK_OPERATION, .context = MPICH_NO_CONTEXT})
void mpich_add_entry(struct mpich_snapshot *snapshot, const struct mpich_entry *entry);
struct mpich_entry *mpich_entry_of(const struct mpich_snapshot *snapshot, uint64_t request);

/* Once the netmod's receives have been found, this puts them in order among those of shared memory. */
void mpich_merge_receives(struct mpich_snapshot *snapshot);

/* Each keeps the first reason. */
void mpich_mark(struct mpich_snapshot *snapshot, int queue, const char *reason);
void mpich_mark_all(struct mpich_snapshot *snapshot, const char *reason);

/* Whether any message can have come or gone other than through MPICH's own shared memory. */
bool mpich_uses_netmod(const struct mpich *mpich, const struct mpich_snapshot *snapshot);

#define MPICH_DAMAGED                                                                                        \
    "a request is not as expected: the rank was changing it, or its memory is corrupt or missing; look "     \
    "again"

#endif
