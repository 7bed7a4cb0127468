/* What a reading of one endpoint gives. */
#ifndef MPIQUEUES_LIBFABRIC_ENDPOINT_H
#define MPIQUEUES_LIBFABRIC_ENDPOINT_H

#include "provider.h"

#define OFI_NO_ADDRESS UINT64_MAX
enum { OFI_MAX_ADDRESSES = 1 << 20, OFI_NAME_SIZE = 40 };
/* Each of libfabric's objects starts with its class. */
enum { OFI_FABRIC = 1, OFI_DOMAIN = 2, OFI_ENDPOINT = 3, OFI_SHARED_RECEIVES = 6, OFI_ADDRESS_VECTOR = 11 };

/* A tagged send, a posted receive or an unexpected message. A receive that has been matched is not among
 * them. */
struct ofi_operation {
    int queue;        /* MQS_SENDS, MQS_RECEIVES or MQS_UNEXPECTED */
    int64_t order;    /* For mq_add_operation. */
    uint64_t context; /* The pointer that the MPI gave with a send or a receive. */
    /* The peer. A wildcard has none, nor has any message on an endpoint that does not match by address. rxm
     * keeps none for a send. */
    uint64_t address;
    uint64_t tag, ignored;
    uint64_t data; /* What the sender passed beside the tag. */
    uint64_t bytes;
    uint64_t transfer; /* Set at both ends, where the send cannot end before its message is matched. */
    uint8_t protocol;
    bool has_tag, has_data;
    bool is_last_alike; /* No receive with its tag and its address was posted after it. */
};

struct ofi_connection {
    uint64_t address;
    int32_t world_rank; /* MQ_UNKNOWN_SMALL, until the MPI's reader sets it. */
    uint8_t state;
    uint64_t queued;                     /* Sends that wait for room or for it, or MQ_UNKNOWN_WIDE. */
    int32_t socket;                      /* The file descriptor under TCP, else -1. */
    uint64_t unsent_bytes, unread_bytes; /* In libfabric's own buffers under TCP. */
};

struct ofi {
    char provider[OFI_NAME_SIZE], device[OFI_NAME_SIZE]; /* Empty if they are not known. */
    bool has_receives; /* Its posted receives and unexpected messages were read. */
    bool has_sends;
    bool has_siblings;                  /* Its fabric has other domains, whose endpoints are not read. */
    const char *incomplete[MQS_QUEUES]; /* Cause and remedy, or null. */
    const char *untaken_sends;          /* Likewise, if the MPI may hold a send that libfabric has refused. */
    struct ofi_operation *operations;
    size_t operation_count, operation_capacity;
    struct ofi_connection *connections;
    size_t connection_count, connection_capacity;
    bool has_connections;
    uint64_t progress; /* It changes only when the endpoint is used. */
    /* Only shm shows all that is in flight. The others forget a connection that has lost messages. */
    bool has_transit;
    uint64_t unsent, unread;
};

#endif
