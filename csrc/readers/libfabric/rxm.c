/* ofi_rxm, which matches messages for providers that have only connections: verbs, and tcp. */
#include "connections.h"
#include "providers.h"
#include <stdio.h>

/* The endpoint's members that are read come after a large table, at places that move with each release. */
enum { FIRST_PLACE = 12800, LAST_PLACE = 13200 };
/* Offsets in a packet, and its types. */
enum { TYPE = 1, SEGMENT = 4, MESSAGE_ID = 16, OPERATION = 34, FLAGS = 36, SIZE = 40, DATA = 48, TAG = 56 };
enum { EAGER, SEGMENTED, ANNOUNCEMENT };
/* Offsets in the buffer of a received packet. Before 2.0 it is itself on the list of unexpected messages. */
enum { RECEIVED_ENDPOINT = 48, RECEIVED_PACKET = 224, OLD_LINK = 96, OLD_ADDRESS = 112, OLD_PACKET = 232 };
/* Offsets in the buffer of a packet to send. */
enum { SENT_STATE = 32, SENT_CONTEXT = 48, SENT_PACKET = 400 };
/* Offsets in a receive queue of before 2.0, and in one of its entries. */
enum { QUEUE_TYPE = 8, TAGGED_QUEUE = 2, QUEUE_RECEIVES = 24, QUEUE_UNEXPECTED = 40 };
enum {
    OLD_SENDER = 120,
    OLD_CONTEXT = 128,
    OLD_TAG = 144,
    OLD_IGNORED = 152,
    OLD_SIZE = 168,
    OLD_QUEUE = 176
};

static uint64_t type_of(const struct ofi_reading *reading, uint64_t packet)
{
    return ofi_unsigned(reading, packet, TYPE, 1);
}

static bool is_tagged(const struct ofi_reading *reading, uint64_t packet)
{
    return type_of(reading, packet) <= ANNOUNCEMENT &&
           ofi_unsigned(reading, packet, OPERATION, 1) == OFI_TAGGED_MESSAGE;
}

/* Each segment of a message has a packet, with the whole header. */
static bool is_later_segment(const struct ofi_reading *reading, uint64_t packet)
{
    return type_of(reading, packet) == SEGMENTED && ofi_unsigned(reading, packet, SEGMENT, 4) != 0;
}

static void read_packet(const struct ofi_reading *reading, uint64_t packet, struct ofi_operation *operation)
{
    bool is_announcement = type_of(reading, packet) == ANNOUNCEMENT;
    operation->tag = ofi_word(reading, packet, TAG);
    operation->bytes = ofi_word(reading, packet, SIZE);
    operation->has_data = ofi_unsigned(reading, packet, FLAGS, 4) & OFI_REMOTE_DATA;
    operation->data = ofi_word(reading, packet, DATA);
    operation->protocol = is_announcement ? MQ_PROTOCOL_RENDEZVOUS : MQ_PROTOCOL_EAGER;
    if (is_announcement) /* The id is the index of the sender's buffer. */
        operation->transfer = ofi_unsigned(reading, packet, MESSAGE_ID, 4) + 1;
}

static bool describe_message(const struct ofi_reading *reading, uint64_t buffer,
                             struct ofi_operation *message)
{
    uint64_t packet = buffer + RECEIVED_PACKET, tag = message->tag;
    read_packet(reading, packet, message);
    return ofi_word(reading, buffer, RECEIVED_ENDPOINT) == reading->endpoint && is_tagged(reading, packet) &&
           message->tag == tag;
}

static bool visit_old_message(struct ofi_reading *reading, uint64_t link, void *context)
{
    (void)context;
    uint64_t buffer = link - OLD_LINK, packet = buffer + OLD_PACKET;
    struct ofi_operation message = OFI_BLANK_OPERATION(MQS_UNEXPECTED);
    if (ofi_word(reading, buffer, RECEIVED_ENDPOINT) != reading->endpoint || !is_tagged(reading, packet))
        return false;
    read_packet(reading, packet, &message);
    message.address = ofi_word(reading, buffer, OLD_ADDRESS);
    return is_later_segment(reading, packet) || ofi_add_operation(reading, &message);
}

static bool matches_by_address(const struct ofi_reading *reading)
{
    enum { CAPABILITIES = 280, DIRECTED_RECEIVE_BIT = 59 };
    return ofi_word(reading, reading->endpoint, CAPABILITIES) >> DIRECTED_RECEIVE_BIT & 1;
}

static bool visit_old_receive(struct ofi_reading *reading, uint64_t entry, void *queue)
{
    struct ofi_operation receive = OFI_BLANK_OPERATION(MQS_RECEIVES);
    if (matches_by_address(reading)) /* Otherwise the MPI may have passed anything. */
        receive.address = ofi_word(reading, entry, OLD_SENDER);
    receive.context = ofi_word(reading, entry, OLD_CONTEXT);
    receive.tag = ofi_word(reading, entry, OLD_TAG);
    receive.ignored = ofi_word(reading, entry, OLD_IGNORED);
    receive.bytes = ofi_word(reading, entry, OLD_SIZE);
    return ofi_word(reading, entry, OLD_QUEUE) == *(const uint64_t *)queue &&
           ofi_add_operation(reading, &receive);
}

static void read_old_queue(struct ofi_reading *reading)
{
    for (uint64_t queue = reading->endpoint + FIRST_PLACE; queue < reading->endpoint + LAST_PLACE;
         queue += 8) {
        if (ofi_word(reading, queue, 0) != reading->endpoint ||
            ofi_unsigned(reading, queue, QUEUE_TYPE, 4) != TAGGED_QUEUE)
            continue;
        reading->ofi->has_receives = true;
        if (!ofi_walk_double_list(reading, queue + QUEUE_RECEIVES, visit_old_receive, &queue))
            ofi_mark_torn(reading, MQS_RECEIVES);
        if (!ofi_walk_double_list(reading, queue + QUEUE_UNEXPECTED, visit_old_message, NULL))
            ofi_mark_torn(reading, MQS_UNEXPECTED);
        return;
    }
}

/* A one-sided operation takes a buffer too, and may set nothing in it but the state. */
static bool was_sent(const struct ofi_reading *reading, uint64_t buffer)
{
    uint64_t packet = buffer + SENT_PACKET;
    return type_of(reading, packet) || ofi_unsigned(reading, packet, OPERATION, 1) ||
           ofi_word(reading, packet, SIZE) || ofi_word(reading, buffer, SENT_CONTEXT) ||
           ofi_unsigned(reading, buffer, SENT_STATE, 4);
}

static bool visit_send(struct ofi_reading *reading, uint64_t buffer, void *is_old)
{
    uint64_t packet = buffer + SENT_PACKET;
    struct ofi_operation send = OFI_BLANK_OPERATION(MQS_SENDS);
    send.context = ofi_word(reading, buffer, SENT_CONTEXT);
    if (!is_tagged(reading, packet) || is_later_segment(reading, packet))
        return true;
    /* Before 2.0, tcp may carry an eager message's tag itself, and the header is then an earlier message's.
     */
    if (*(const bool *)is_old && type_of(reading, packet) == EAGER)
        send.has_tag = false;
    else
        read_packet(reading, packet, &send);
    return ofi_add_operation(reading, &send);
}

/* The pool for receiving and the pool for sending lie side by side, and each points back. */
static void read_sends(struct ofi_reading *reading, bool is_old)
{
    enum { POOL_OWNER = 120 };
    static const struct ofi_pool_visitor visitor = {was_sent, visit_send, NULL};
    int found = 0;
    for (int offset = FIRST_PLACE; offset < LAST_PLACE; offset += 8) {
        uint64_t pool = ofi_word(reading, reading->endpoint, offset);
        bool is_ours =
            ofi_pool_buffer_size(reading, pool) && ofi_word(reading, pool, POOL_OWNER) == reading->endpoint;
        found = is_ours ? found + 1 : 0;
        if (found < 2)
            continue;
        reading->ofi->has_sends = true;
        if (!ofi_walk_pool(reading, pool, &visitor, &is_old))
            ofi_mark_torn(reading, MQS_SENDS);
        return;
    }
}

static bool read_connection(struct ofi_reading *reading, uint64_t record, struct ofi_connection *connection)
{
    enum { STATE = 0, STREAM = 16, ASKED_FOR = 1, CONNECTED = 3 };
    uint64_t state = ofi_unsigned(reading, record, STATE, 4);
    struct ofi_stream stream;
    connection->state = state == CONNECTED ? MQ_CONNECTED : MQ_CONNECTING;
    if (strcmp(reading->ofi->provider, "tcp;ofi_rxm") == 0)
        (void)ofi_read_stream(reading, ofi_word(reading, record, STREAM), connection, &stream);
    if (state == ASKED_FOR) /* Only a send makes this side ask, and rxm refuses it until the peer answers. */
        connection->queued = 1;
    return state <= CONNECTED;
}

/* rxm's own members start with two of the public `struct fi_info`. The second is that of the provider
 * beneath. */
static void name_lower_provider(struct ofi_reading *reading)
{
    enum { FABRIC_ATTRIBUTES = 104, PROVIDER_NAME = 16 };
    char name[OFI_NAME_SIZE - sizeof ";ofi_rxm"];
    for (int offset = OFI_SMALLEST_ENDPOINT; offset <= OFI_LARGEST_ENDPOINT; offset += 8) {
        uint64_t own = ofi_word(reading, reading->endpoint, offset);
        uint64_t lower = ofi_word(reading, reading->endpoint, offset + 8);
        uint64_t text = ofi_word(reading, ofi_word(reading, lower, FABRIC_ATTRIBUTES), PROVIDER_NAME);
        if (own && text && ofi_word(reading, own, FABRIC_ATTRIBUTES) &&
            *mq_read_text(reading->reader, text, name, sizeof name) && !strchr(name, ';'))
            (void)snprintf(reading->ofi->provider, OFI_NAME_SIZE, "%s;ofi_rxm", name);
    }
}

bool ofi_read_rxm(struct ofi_reading *reading)
{
    static const struct ofi_connection_kind kind = {
        .size = 128, .endpoint = 24, .peer = 8, .read = read_connection};
    if (strcmp(reading->ofi->provider, "ofi_rxm") != 0)
        return false;
    name_lower_provider(reading);
    bool is_old = !ofi_read_shared_receives(reading, describe_message);
    if (is_old)
        read_old_queue(reading);
    if (reading->ofi->has_receives) {
        read_sends(reading, is_old);
        ofi_read_connections(reading, &kind);
    }
    return true;
}
