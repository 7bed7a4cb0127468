/* The tcp provider's own matching, from 1.18.1 on. */
#include "connections.h"
#include "providers.h"

/* Offsets in its receive context, which has two arrays by the sender's address. */
enum {
    WILDCARDS = 104,
    RECEIVES_BY_SENDER = 120,
    SAVED_BY_SENDER = 8328,
    POSTED_SO_FAR = 16544,
    OWNER = 16568
};
enum { RECEIVES_ITEM = 16, SAVED_ITEM = 40, SAVED_LIST = 16 };
/* Offsets in an entry, and in the header that a send or a saved message has. */
enum { PIECE_COUNT = 16, PIECES = 24, NUMBER = 128, TAG = 136, IGNORED = 144, CONTEXT = 176, HEADER = 192 };
enum { VERSION = 0, OPERATION = 1, FLAGS = 2, HEADER_SIZE = 6, TOTAL_SIZE = 8, FIRST_EXTRA = 16 };
enum { KNOWN_VERSION = 3, WHOLE_MESSAGE = 1, ANNOUNCEMENT = 5, HAS_DATA = 1 };

uint64_t ofi_tcp_receives(const struct ofi_reading *reading)
{
    for (int offset = OFI_SMALLEST_ENDPOINT + 8; offset <= OFI_LARGEST_ENDPOINT + 8; offset += 8) {
        uint64_t context = ofi_word(reading, reading->endpoint, offset);
        if (ofi_is(reading, context, OFI_SHARED_RECEIVES) &&
            ofi_word(reading, context, OWNER) == reading->endpoint &&
            ofi_array_item_size(reading, context + RECEIVES_BY_SENDER) == RECEIVES_ITEM &&
            ofi_array_item_size(reading, context + SAVED_BY_SENDER) == SAVED_ITEM)
            return context;
    }
    return 0;
}

static bool visit_receive(struct ofi_reading *reading, uint64_t entry, void *address)
{
    struct ofi_operation receive = OFI_BLANK_OPERATION(MQS_RECEIVES);
    receive.address = *(const uint64_t *)address;
    receive.context = ofi_word(reading, entry, CONTEXT);
    receive.tag = ofi_word(reading, entry, TAG);
    receive.ignored = ofi_word(reading, entry, IGNORED);
    receive.order = (int64_t)((ofi_word(reading, entry, NUMBER) + 1) & INT64_MAX);
    receive.bytes = ofi_capacity(reading, entry + PIECES, ofi_word(reading, entry, PIECE_COUNT));
    return ofi_add_operation(reading, &receive);
}

static bool has_data(const struct ofi_reading *reading, uint64_t header)
{
    return ofi_unsigned(reading, header, FLAGS, 2) & HAS_DATA;
}

/* The fixed part is followed by the data if there is any, the tag, and in an announcement the size. */
static uint64_t tag_in(const struct ofi_reading *reading, uint64_t header)
{
    return header + FIRST_EXTRA + (has_data(reading, header) ? 8 : 0);
}

/* Reads the size and the protocol. False for a message that has no tag. */
static bool read_header(const struct ofi_reading *reading, uint64_t header, struct ofi_operation *operation)
{
    uint64_t kind = ofi_unsigned(reading, header, OPERATION, 1);
    if (kind == WHOLE_MESSAGE)
        operation->bytes =
            ofi_word(reading, header, TOTAL_SIZE) - ofi_unsigned(reading, header, HEADER_SIZE, 1);
    else if (kind == ANNOUNCEMENT)
        operation->bytes = ofi_word(reading, tag_in(reading, header), 8);
    else
        return false;
    operation->protocol = kind == WHOLE_MESSAGE ? MQ_PROTOCOL_EAGER : MQ_PROTOCOL_RENDEZVOUS;
    return true;
}

static bool visit_saved(struct ofi_reading *reading, uint64_t entry, void *address)
{
    struct ofi_operation message = OFI_BLANK_OPERATION(MQS_UNEXPECTED);
    message.address = *(const uint64_t *)address;
    message.tag = ofi_word(reading, entry, TAG);
    /* A debugging build has the header further on. */
    if (ofi_unsigned(reading, entry + HEADER, VERSION, 1) != KNOWN_VERSION ||
        !read_header(reading, entry + HEADER, &message))
        return false;
    /* MPI_Mprobe leaves the message in the list, with the context that has claimed it. */
    return ofi_word(reading, entry, CONTEXT) || ofi_add_operation(reading, &message);
}

static bool visit_send(struct ofi_reading *reading, uint64_t entry, void *address)
{
    struct ofi_operation send = OFI_BLANK_OPERATION(MQS_SENDS);
    send.address = *(const uint64_t *)address;
    send.context = ofi_word(reading, entry, CONTEXT);
    if (ofi_unsigned(reading, entry + HEADER, VERSION, 1) != KNOWN_VERSION)
        return false;
    if (!read_header(reading, entry + HEADER, &send))
        return true;
    send.tag = ofi_word(reading, tag_in(reading, entry + HEADER), 0);
    send.has_data = has_data(reading, entry + HEADER);
    send.data = ofi_word(reading, entry + HEADER, FIRST_EXTRA);
    return ofi_add_operation(reading, &send);
}

/* The state lies just before the pointer to the peer, which moved when two lists were added. */
static uint8_t state_of(const struct ofi_reading *reading, uint64_t socket, uint64_t peer)
{
    enum { FIRST_PLACE = 18440, LAST_PLACE = 18472, CONNECTED = 4, DISCONNECTED = 5 };
    for (int offset = FIRST_PLACE; offset <= LAST_PLACE; offset += 8) {
        if (ofi_word(reading, socket, offset + 8) != peer)
            continue;
        uint64_t state = ofi_unsigned(reading, socket, offset, 4);
        return state == CONNECTED      ? MQ_CONNECTED
               : state == DISCONNECTED ? MQ_CONNECTION_FAILED
                                       : MQ_CONNECTING;
    }
    return MQ_UNKNOWN;
}

enum { CONNECTION_STREAM = 0, CONNECTION_ENDPOINT = 8, CONNECTION_PEER = 16, CONNECTION_SIZE = 32 };

static bool read_connection(struct ofi_reading *reading, uint64_t record, struct ofi_connection *connection)
{
    enum { BLOCKED_LINK = 18304 };
    uint64_t endpoint = ofi_word(reading, record, CONNECTION_STREAM);
    struct ofi_stream stream;
    connection->state = MQ_CONNECTING;
    if (!endpoint)
        return true;
    if (!ofi_read_stream(reading, endpoint, connection, &stream))
        return false;
    connection->state = state_of(reading, stream.socket, ofi_word(reading, record, CONNECTION_PEER));
    uint64_t current = ofi_word(reading, stream.current_send, 0);
    if ((current && !visit_send(reading, current, &connection->address)) ||
        !ofi_walk_single_list(reading, stream.sends, visit_send, &connection->address))
        ofi_mark_torn(reading, MQS_SENDS);
    if (ofi_word(reading, stream.socket, BLOCKED_LINK) != stream.socket + BLOCKED_LINK)
        reading->ofi->incomplete[MQS_UNEXPECTED] =
            "libfabric's tcp provider has stopped reading from a peer, whose later messages wait in the "
            "socket; "
            "to see them, set FI_TCP_MAX_SAVED above its default of 64";
    return connection->state != MQ_UNKNOWN;
}

bool ofi_read_tcp(struct ofi_reading *reading)
{
    static const struct ofi_connection_kind kind = {CONNECTION_SIZE, CONNECTION_ENDPOINT, CONNECTION_PEER,
                                                    read_connection};
    struct ofi *ofi = reading->ofi;
    uint64_t context = ofi_tcp_receives(reading), anyone = OFI_NO_ADDRESS;
    if (!context)
        return false;
    ofi->has_receives = true;
    ofi->progress += ofi_word(reading, context, POSTED_SO_FAR);
    if (!ofi_walk_single_list(reading, context + WILDCARDS, visit_receive, &anyone))
        ofi_mark_torn(reading, MQS_RECEIVES);
    if (!ofi_walk_by_address(reading, context + RECEIVES_BY_SENDER, 0, visit_receive))
        ofi_mark_torn(reading, MQS_RECEIVES);
    if (!ofi_walk_by_address(reading, context + SAVED_BY_SENDER, SAVED_LIST, visit_saved))
        ofi_mark_torn(reading, MQS_UNEXPECTED);
    ofi_read_connections(reading, &kind);
    ofi->has_sends = ofi->has_connections;
    if (!ofi->has_connections)
        ofi->incomplete[MQS_UNEXPECTED] =
            "libfabric may hold messages in its sockets, which could not be read; "
            "start the job as `mpirun ... mpiqueues track PROGRAM`";
    return true;
}
