#include "connections.h"
#include <stdlib.h>

enum { PEER_VECTOR = 0, PEER_ADDRESS = 8 };

static bool load(const struct ofi_reading *reading, uint64_t record, const struct ofi_connection_kind *kind,
                 struct ofi_connection *connection)
{
    uint64_t peer = ofi_word(reading, record, kind->peer);
    *connection = (struct ofi_connection){.address = ofi_word(reading, peer, PEER_ADDRESS),
                                          .world_rank = MQ_UNKNOWN_SMALL,
                                          .state = MQ_CONNECTION_FAILED,
                                          .queued = MQ_UNKNOWN_WIDE,
                                          .socket = -1};
    return ofi_word(reading, record, kind->endpoint) == reading->endpoint &&
           ofi_word(reading, peer, PEER_VECTOR) ==
               ofi_word(reading, reading->endpoint, OFI_ENDPOINT_ADDRESSES);
}

static bool visit_open(struct ofi_reading *reading, uint64_t record, void *context)
{
    const struct ofi_connection_kind *kind = context;
    struct ofi_connection connection;
    return load(reading, record, kind, &connection) && kind->read(reading, record, &connection) &&
           ofi_add_connection(reading, &connection);
}

/* libfabric tells nobody when a connection breaks. It frees the record, which stays as it was until the next
 * connection is made. */
static bool visit_closed(struct ofi_reading *reading, uint64_t record, void *context)
{
    struct ofi_connection connection;
    return !load(reading, record, context, &connection) || ofi_add_connection(reading, &connection);
}

/* Each kind of record has a pointer in its second word. */
static bool was_used(const struct ofi_reading *reading, uint64_t record)
{
    return ofi_word(reading, record, 8) != 0;
}

static int by_address_and_state(const void *left, const void *right)
{
    const struct ofi_connection *a = left, *b = right;
    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    return a->state != b->state ? a->state - b->state : (a->socket > b->socket) - (a->socket < b->socket);
}

/* An attempt that was refused, as when two ranks connect at once, also leaves a freed record. */
static void drop_replaced(struct ofi *ofi)
{
    size_t kept = 0;
    qsort(ofi->connections, ofi->connection_count, sizeof *ofi->connections, by_address_and_state);
    for (size_t i = 0; i < ofi->connection_count; i++) {
        const struct ofi_connection *connection = &ofi->connections[i];
        bool has_another = kept && ofi->connections[kept - 1].address == connection->address;
        if (connection->state != MQ_CONNECTION_FAILED || !has_another)
            ofi->connections[kept++] = *connection;
    }
    ofi->connection_count = kept;
}

void ofi_read_connections(struct ofi_reading *reading, const struct ofi_connection_kind *kind)
{
    enum { LARGEST_VECTOR = 512 };
    static const struct ofi_pool_visitor visitor = {was_used, visit_open, visit_closed};
    uint64_t vector = ofi_word(reading, reading->endpoint, OFI_ENDPOINT_ADDRESSES);
    int pool = ofi_is(reading, vector, OFI_ADDRESS_VECTOR)
                   ? ofi_find_pool(reading, vector, LARGEST_VECTOR, kind->size)
                   : 0;
    struct ofi_connection_kind context = *kind;
    reading->ofi->has_connections =
        pool && ofi_walk_pool(reading, ofi_word(reading, vector, pool), &visitor, &context);
    if (reading->ofi->connection_count)
        drop_replaced(reading->ofi);
    for (size_t i = 0; i < reading->ofi->connection_count; i++)
        if (reading->ofi->connections[i].state == MQ_CONNECTING)
            reading->ofi->untaken_sends =
                "a connection is being made, and libfabric takes no send for it until the peer has answered "
                "from within an MPI call; look again";
}

/* Offsets from the buffered socket, up to 1.17 and from 1.19 on. A buffer has its size, then two indices. */
static const struct stream_layout {
    int outgoing, incoming, current_send, sends, urgent_sends;
} stream_layouts[] = {{16, 9032, 18232, 18280, 18296}, {64, 9080, 18296, 18336, 18352}};
enum { BUFFER_SIZE = 9000, BUFFER_HEAD = 8, BUFFER_TAIL = 12 };

static bool count_send(struct ofi_reading *reading, uint64_t send, void *count)
{
    (void)reading, (void)send;
    ++*(uint64_t *)count;
    return true;
}

static uint64_t buffered_bytes(const struct ofi_reading *reading, uint64_t buffer)
{
    return (uint32_t)(ofi_unsigned(reading, buffer, BUFFER_TAIL, 4) -
                      ofi_unsigned(reading, buffer, BUFFER_HEAD, 4));
}

static bool read_stream(struct ofi_reading *reading, uint64_t socket, const struct stream_layout *layout,
                        struct ofi_connection *connection, struct ofi_stream *stream)
{
    uint64_t outgoing = socket + (uint64_t)layout->outgoing, incoming = socket + (uint64_t)layout->incoming;
    if (ofi_word(reading, outgoing, 0) != BUFFER_SIZE || ofi_word(reading, incoming, 0) != BUFFER_SIZE)
        return false;
    *stream = (struct ofi_stream){socket, socket + (uint64_t)layout->current_send,
                                  socket + (uint64_t)layout->sends};
    connection->socket = mq_read_int(reading->reader, socket);
    connection->unsent_bytes = buffered_bytes(reading, outgoing);
    connection->unread_bytes = buffered_bytes(reading, incoming);
    uint64_t queued = ofi_word(reading, stream->current_send, 0) != 0;
    if (ofi_walk_single_list(reading, stream->sends, count_send, &queued) &&
        ofi_walk_single_list(reading, socket + (uint64_t)layout->urgent_sends, count_send, &queued))
        connection->queued = queued;
    return true;
}

bool ofi_read_stream(struct ofi_reading *reading, uint64_t endpoint, struct ofi_connection *connection,
                     struct ofi_stream *stream)
{
    if (!ofi_is(reading, endpoint, OFI_ENDPOINT))
        return false;
    for (uint64_t offset = OFI_SMALLEST_ENDPOINT; offset <= OFI_LARGEST_ENDPOINT; offset += 8)
        for (size_t i = 0; i < sizeof stream_layouts / sizeof *stream_layouts; i++)
            if (read_stream(reading, endpoint + offset, &stream_layouts[i], connection, stream))
                return true;
    return false;
}
