/* Open MPI's cm PML with its ofi MTL. The requests are Open MPI's, and the matching is libfabric's. */
#ifndef MPIQUEUES_CM_H
#define MPIQUEUES_CM_H

#include "../libfabric/libfabric.h"
#include "../openmpi/contexts.h"
#include "../openmpi/waits.h"

#define CM_TRACK "start the job as `mpirun ... mpiqueues track PROGRAM`"
#define CM_TORN                                                                                              \
    "a request is not as expected: the rank was changing it, or its memory is corrupt or missing; look "     \
    "again"

/* Offsets in the MTL's part of a request. libfabric is given a pointer to its `MTL_CONTEXT`. */
enum {
    MTL_REQUEST = 0,
    MTL_TYPE = 16,
    MTL_CONTEXT = 24,
    MTL_COMMUNICATOR = 144,
    MTL_LENGTH = 168,
    MTL_CONVERTOR = 176,
    MTL_HAS_ENDED = 184,
    MTL_MATCH = 192,
    MTL_ADDRESS = 208,
    MTL_PARENT = 216,
};

/* What the MTL chose as it started. From the bottom, match bits are the tag, two bits of protocol, the
 * sender's rank and the receiver's context id. The rank is there only if the provider cannot carry it beside
 * the tag. */
struct cm_settings {
    char provider[OFI_NAME_SIZE];
    uint64_t endpoint;
    uint64_t any_address;
    int tag_bits, source_bits;
    int receive_context_bits; /* The top of an address, on an endpoint that has several. */
};

enum { CM_SYNCHRONOUS = 1, CM_ACKNOWLEDGEMENT = 2 };
struct cm_envelope {
    int32_t tag, source; /* The source is MQ_UNKNOWN_SMALL if the bits do not have it. */
    int64_t context;
    unsigned protocol;
};

struct cm_peer {
    uint64_t address, proc;
    int32_t world_rank; /* MQ_UNKNOWN_SMALL for a process of another job. */
};

/* A send or a receive. */
struct cm_request {
    uint64_t mtl, comm;
    int queue;
    int64_t order;
    bool is_posted; /* libfabric has it, and has not matched it. */
    struct mq_operation operation;
};

struct cm {
    struct ompi ompi;
    struct cm_settings settings;
    int light_send_size, light_receive_size; /* Of the requests that are not persistent or buffered. */

    /* The rest is of one reading. */
    struct ompi_contexts contexts;
    struct ofi ofi;
    struct cm_peer *peers; /* In order of address. */
    size_t peer_count, peer_capacity;
    struct cm_request *requests;
    size_t request_count, request_capacity;
    struct ompi_awaited awaited;
    const char *incomplete[MQS_QUEUES]; /* For every communicator. */
};

/* settings.c. Returns why the MTL cannot be read, or null. */
const char *cm_read_settings(struct cm *cm);
struct cm_envelope cm_envelope_in(const struct cm *cm, uint64_t match);

/* peers.c. Returns false if memory runs out. */
bool cm_find_peers(struct cm *cm);
/* Null if no process has this address. */
const struct cm_peer *cm_peer_at(const struct cm *cm, uint64_t address);
/* Each sets an operation's peer, or returns false for one that the communicator lacks. */
bool cm_set_peer(const struct cm *cm, uint64_t comm, int32_t rank, struct mq_operation *operation);
bool cm_set_peer_at(const struct cm *cm, uint64_t comm, uint64_t address, struct mq_operation *operation);
/* The one on which a send with this context id was made, or 0. The peer may be null. */
uint64_t cm_communicator_of_send(const struct cm *cm, int64_t context, const struct cm_peer *peer);

/* requests.c. Reads those in the pools, and the blocking receives on the stacks. */
void cm_read_requests(struct cm *cm);
/* Each returns the request that it added, which lasts until the next is added, or null. */
struct cm_request *cm_add_request(struct cm *cm, const struct cm_request *request);
struct cm_request *cm_add_blocking_receive(struct cm *cm, uint64_t mtl);
void cm_mark(struct cm *cm, int queue, const char *reason);

/* operations.c. Joins the requests with what libfabric holds, and lists them all. */
void cm_list_operations(struct cm *cm);

#endif
