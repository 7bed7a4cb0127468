/* The connections of rxm and of tcp, and the sockets beneath them. */
#ifndef MPIQUEUES_LIBFABRIC_CONNECTIONS_H
#define MPIQUEUES_LIBFABRIC_CONNECTIONS_H

#include "reading.h"

/* A provider's record of a connection. */
struct ofi_connection_kind {
    uint64_t size;
    int endpoint, peer; /* Offsets. */
    /* Sets its state, and what it holds. Returns false if it is not as expected. */
    bool (*read)(struct ofi_reading *reading, uint64_t record, struct ofi_connection *connection);
};

/* Sets `has_connections` if all could be read. */
void ofi_read_connections(struct ofi_reading *reading, const struct ofi_connection_kind *kind);

/* The tcp provider's endpoint for one socket. */
struct ofi_stream {
    uint64_t socket;       /* Its buffered socket, from which its other members are counted. */
    uint64_t current_send; /* Where it points to the send that it is writing. */
    uint64_t sends;        /* The list of those that wait behind that. */
};

/* Adds the socket and its backlog to a connection. Returns false if the layout is not one that is known. */
bool ofi_read_stream(struct ofi_reading *reading, uint64_t endpoint, struct ofi_connection *connection,
                     struct ofi_stream *stream);

#endif
