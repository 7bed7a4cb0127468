/* The shm provider. Its receives are read from 1.19 on, and its sends from 2.5 on. */
#include "providers.h"

enum { LARGEST_ENDPOINT = 560 };
/* In the endpoint, counted from its pointer to the pool of transfers. */
enum { REGION = -40, PEER_MAP = -24, OVERFLOW = 8 };
enum { FIRST_PEER = 80, PEER_SIZE = 288, PEER_ADDRESS = 264, MAX_PEERS = 256 };
/* Offsets in a transfer, which is a send or a receive that waits for the other side. */
enum { TRANSFER_TYPE = 40, SENDING = 0, TRANSFER_COMMAND = 48, TRANSFER_CONTEXT = 168, TRANSFER_SIZE = 200 };
/* Offsets in the record of an unexpected message. It points to its own copy if the sender has been let go. */
enum { RECORD_ENDPOINT = 24, RECORD_COMMAND = 40, RECORD_COPY = 48 };
/* The protocol by which the receiver copies from the sender's buffer, once the message is matched. */
enum { SINGLE_COPY = 2 };

/* Offsets in a command, in 2.5 and in 2.6. */
static const struct command_layout {
    int transfer, size, tag, peer, operation, protocol;
} layouts[] = {{8, 24, 48, 58, 60, 61}, {48, 16, 32, 14, 8, 9}};
enum { LAYOUTS = sizeof layouts / sizeof *layouts };

static bool is_tagged(const struct ofi_reading *reading, uint64_t command,
                      const struct command_layout *layout)
{
    return ofi_unsigned(reading, command, layout->operation, 1) == OFI_TAGGED_MESSAGE;
}

static void read_protocol(const struct ofi_reading *reading, uint64_t command,
                          const struct command_layout *layout, struct ofi_operation *operation)
{
    if (ofi_unsigned(reading, command, layout->protocol, 1) != SINGLE_COPY)
        return;
    operation->protocol = MQ_PROTOCOL_RENDEZVOUS;
    operation->transfer = ofi_word(reading, command, layout->transfer);
}

static bool describe_message(const struct ofi_reading *reading, uint64_t record,
                             struct ofi_operation *message)
{
    uint64_t command = ofi_word(reading, record, RECORD_COMMAND);
    message->protocol = MQ_PROTOCOL_EAGER;
    for (size_t i = 0; command != record + RECORD_COPY && i < LAYOUTS; i++)
        if (is_tagged(reading, command, &layouts[i]) &&
            ofi_word(reading, command, layouts[i].tag) == message->tag &&
            ofi_word(reading, command, layouts[i].size) == message->bytes)
            read_protocol(reading, command, &layouts[i], message);
    return ofi_word(reading, record, RECORD_ENDPOINT) == reading->endpoint;
}

static bool was_used(const struct ofi_reading *reading, uint64_t transfer)
{
    return ofi_word(reading, transfer, TRANSFER_COMMAND) != 0;
}

static bool visit_transfer(struct ofi_reading *reading, uint64_t transfer, void *peer_map)
{
    uint64_t command = ofi_word(reading, transfer, TRANSFER_COMMAND);
    if (ofi_unsigned(reading, transfer, TRANSFER_TYPE, 1) != SENDING) {
        reading->ofi->unread++;
        return true;
    }
    for (const struct command_layout *layout = layouts; layout < layouts + LAYOUTS; layout++) {
        if (ofi_word(reading, command, layout->transfer) != transfer)
            continue;
        /* With any other protocol, the sender has more to do before the message is all at the receiver. */
        reading->ofi->unsent += ofi_unsigned(reading, command, layout->protocol, 1) != SINGLE_COPY;
        uint64_t peer = ofi_unsigned(reading, command, layout->peer, 2);
        if (!is_tagged(reading, command, layout) || peer >= MAX_PEERS)
            return peer < MAX_PEERS;
        struct ofi_operation send = OFI_BLANK_OPERATION(MQS_SENDS);
        send.context = ofi_word(reading, transfer, TRANSFER_CONTEXT);
        send.address =
            ofi_word(reading, *(const uint64_t *)peer_map + FIRST_PEER + peer * PEER_SIZE, PEER_ADDRESS);
        send.tag = ofi_word(reading, command, layout->tag);
        send.bytes = ofi_word(reading, command, layout->size);
        read_protocol(reading, command, layout, &send);
        return ofi_add_operation(reading, &send);
    }
    return false;
}

/* A sender takes the next slot of the receiver's ring before it fills it. The receiver handles the slots in
 * order, and only then gives each the number that it will have in the next turn. */
static bool read_inbox(struct ofi_reading *reading, uint64_t region)
{
    enum { KNOWN_VERSION = 10, RING = 128 };
    enum { TAKEN = 0, SLOT_COUNT = 128, SLOT_MASK = 132, SLOTS = 192, SLOT_SIZE = 384 };
    uint64_t faults = reading->reader->faults, ring = region + ofi_word(reading, region, RING);
    uint64_t count = ofi_unsigned(reading, ring, SLOT_COUNT, 4), taken = ofi_word(reading, ring, TAKEN);
    if (ofi_unsigned(reading, region, 0, 1) != KNOWN_VERSION ||
        ofi_unsigned(reading, ring, SLOT_MASK, 4) + 1 != count)
        return false;
    uint64_t last = taken - 1;
    reading->ofi->unread += ofi_word(reading, ring + SLOTS + last % count * SLOT_SIZE, 0) != last + count;
    reading->ofi->progress += taken;
    return reading->reader->faults == faults;
}

bool ofi_read_shm(struct ofi_reading *reading)
{
    static const struct ofi_pool_visitor visitor = {was_used, visit_transfer, NULL};
    if (strcmp(reading->ofi->provider, "shm") != 0)
        return false;
    int pool = ofi_find_pool(reading, reading->endpoint, LARGEST_ENDPOINT, TRANSFER_SIZE);
    if (!ofi_read_shared_receives(reading, pool ? describe_message : NULL) || !pool)
        return true;
    uint64_t peer_map = ofi_word(reading, reading->endpoint, pool + PEER_MAP);
    reading->ofi->has_sends = true;
    if (!ofi_walk_pool(reading, ofi_word(reading, reading->endpoint, pool), &visitor, &peer_map))
        ofi_mark_torn(reading, MQS_SENDS);
    uint64_t faults = reading->reader->faults;
    reading->ofi->unsent += ofi_word(reading, reading->endpoint, pool + OVERFLOW) != 0;
    reading->ofi->has_transit = reading->reader->faults == faults && !reading->ofi->incomplete[MQS_SENDS] &&
                                read_inbox(reading, ofi_word(reading, reading->endpoint, pool + REGION));
    return true;
}
