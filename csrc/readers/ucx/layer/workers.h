/* What has been read of a process's UCX workers. */
#ifndef MPIQUEUES_UCX_WORKERS_H
#define MPIQUEUES_UCX_WORKERS_H

#include "provider.h"

enum { UCX_MAX_WORKERS = 256, UCX_MAX_LANES = 6, UCX_NAME_SIZE = 40 };

enum ucx_transport_kind {
    UCX_UNREAD_TRANSPORT, /* Such as dc_mlx5. */
    UCX_SHARED_MEMORY,
    UCX_TCP,
    UCX_UD,
    UCX_RC, /* Whether its last sends have arrived cannot be seen. */
    UCX_SELF,
    UCX_COPIER, /* Copies the data of matched messages, as cma does, and carries none of its own. */
};

/* One transport on one device. */
struct ucx_interface {
    uint64_t address;
    char transport[UCX_NAME_SIZE], device[UCX_NAME_SIZE];
    enum ucx_transport_kind kind;
};

/* One of an endpoint's ways to its peer. */
struct ucx_lane {
    uint64_t address;                      /* Of the transport's endpoint, or 0 if it has none yet. */
    const struct ucx_interface *interface; /* Null if it is not known. */
    bool connecting;
    bool busy;       /* Something waits to be sent, if only the transport's own. */
    uint64_t queued; /* Requests that wait for room or for the connection, or MQ_UNKNOWN_WIDE. */
    int32_t socket;  /* The file descriptor under TCP, else -1. */
    uint64_t unsent_bytes, unread_bytes;  /* In UCX's own buffers under TCP. */
    bool hidden;                          /* Messages take it, and what is in flight on it cannot be seen. */
    uint64_t unacknowledged, unconfirmed; /* On ud and rc, if `queued` is known. */
};

struct ucx_endpoint {
    uint64_t address;   /* The MPI's ucp_ep_h. */
    int32_t world_rank; /* MQ_UNKNOWN_SMALL, until the MPI's reader sets it. */
    bool failed;
    size_t lane_count;
    struct ucx_lane lanes[UCX_MAX_LANES]; /* The one that carries messages comes first. */
};

/* A send, a receive or an unexpected message. */
struct ucx_operation {
    int queue; /* MQS_SENDS, MQS_RECEIVES or MQS_UNEXPECTED */
    /* All that UCX itself knows: state, bytes, actual_bytes, buffer, system_buffer, sequence, transfer,
     * transferred, mode, protocol, and `request`, which is the pointer that UCX gave to the MPI. */
    struct mq_operation record;
    int64_t order; /* For mq_add_operation. */
    /* A send loses its tag once its data is being pushed. A complete send's may be garbage, so check it.
     * A receive that is complete may have only its message's tag, with a full mask. */
    bool has_tag;
    uint64_t tag, mask;
    bool has_sender_tag; /* A receive that is matched or complete. */
    uint64_t sender_tag;
    struct ucx_endpoint *endpoint; /* A send's. */
    uint64_t callback;             /* What a send will call when it completes, or 0. */
    bool released;                 /* The MPI has freed the request, and will not look at it again. */
    bool pooled;                   /* The MPI's share of the request lies at `record.request`. */
    bool in_caller;                /* It is in the MPI's own storage, and was seen to be in use. */
};

struct ucx_worker {
    uint64_t address, context;
    char context_name[UCX_NAME_SIZE]; /* As its maker named it, such as "UCC_UCP_CONTEXT". */
    /* Why this worker could not be read, as a cause with no remedy, or null. Nothing below is then set. */
    const char *refusal;
    const char *incomplete[MQS_QUEUES]; /* Cause and remedy, or null. */
    struct ucx_operation *operations;
    size_t operation_count, operation_capacity;
    struct ucx_endpoint *endpoints; /* In order of address. */
    size_t endpoint_count, endpoint_capacity;
    bool has_all_endpoints;
    struct ucx_interface *interfaces;
    size_t interface_count;
};

struct ucx {
    /* Why no worker could be looked for, as a cause with no remedy, or null. */
    const char *refusal;
    struct ucx_worker workers[UCX_MAX_WORKERS];
    size_t worker_count, operation_count;
    /* Sums over all workers, for `ucx_put_process`. */
    bool transit_is_known;
    bool transit_is_partial; /* An interface is open on which a lane may be hidden. */
    uint64_t unsent, unread, arrivals, progress;
    int32_t *sockets;
    size_t socket_count, socket_capacity;
};

/* Each returns null if there is none at that address. */
struct ucx_worker *ucx_find_worker(struct ucx *ucx, uint64_t address);
struct ucx_endpoint *ucx_find_endpoint(const struct ucx_worker *worker, uint64_t address);

#endif
