/* Reads one of libfabric's endpoints, for any MPI. It knows nothing of what the MPI's tags mean.
 *
 * libfabric is usually stripped and exports no variable, so the MPI's reader must find the endpoint. Each
 * object that is reached from it is checked by its class, or by a pointer back. Only 64-bit builds are read.
 */
#ifndef MPIQUEUES_LIBFABRIC_H
#define MPIQUEUES_LIBFABRIC_H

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
    uint64_t queued;                     /* Sends that wait for room, or MQ_UNKNOWN_WIDE. */
    int32_t socket;                      /* The file descriptor under TCP, else -1. */
    uint64_t unsent_bytes, unread_bytes; /* In libfabric's own buffers under TCP. */
};

struct ofi {
    char provider[OFI_NAME_SIZE], device[OFI_NAME_SIZE]; /* Empty if they are not known. */
    bool has_receives; /* Its posted receives and unexpected messages were read. */
    bool has_sends;
    bool has_siblings;                  /* Its fabric has other domains, whose endpoints are not read. */
    const char *incomplete[MQS_QUEUES]; /* Cause and remedy, or null. */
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

/* Whether it is an endpoint of a provider that is built on libfabric's common code. */
bool ofi_is_endpoint(struct mq_reader *reader, uint64_t endpoint);
/* Fills `ofi`, which must be zeros or have been released. All of the peers' addresses are below the limit. */
void ofi_read(struct ofi *ofi, struct mq_reader *reader, uint64_t endpoint, uint64_t address_limit);
void ofi_release(struct ofi *ofi);

/* Puts the process's progress, transports and sockets. Once the MPI is ending, a closed connection is no
 * fault, and is left out. */
void ofi_put_process(const struct ofi *ofi, bool is_ending, struct mq_facts *facts);

/* A small synchronous send has nothing left in libfabric but the receive for its acknowledgement. Messages
 * with one envelope are matched in order, so while one lies unmatched, so does the last that was sent. This
 * gives both ends of that last one the same `transfer`, or MQ_UNKNOWN_WIDE. */
uint64_t ofi_transfer_of_envelope(int32_t destination, int32_t tag);

#endif
