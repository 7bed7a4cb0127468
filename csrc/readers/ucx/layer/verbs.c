/* On ud, UCX numbers and acknowledges the packets itself, so all that is in flight shows. On rc the card does
 * that, and UCX asks it about only one send in 64 or so.
 *
 * Assertions add 16 bytes to a connection's group of waiting sends, so what follows that is found by shape.
 */
#include "verbs.h"
#include "containers.h"
#include "layout.h"

enum { UD_ID = 8, UD_NEXT_SENT = 16, UD_LAST_ACKNOWLEDGED = 20, UD_WAITING = 40 };

struct ud_connection {
    uint64_t end; /* Of the members that are read here. */
    uint16_t next_sent, unacknowledged, last_accepted;
};

static bool is_empty_queue(const struct ucx_reading *reading, uint64_t queue)
{
    return ucx_word(reading, queue, 8) == queue;
}

/* The number of the last packet accepted follows two queues for packets out of order, which UCX never uses.
 */
static bool load_ud(const struct ucx_reading *reading, uint64_t address, struct ud_connection *connection)
{
    enum { FIRST_PLACE = 120, LAST_PLACE = 136, LAST_ACCEPTED = 32 };
    for (uint64_t queues = address + FIRST_PLACE; queues <= address + LAST_PLACE; queues += 16) {
        uint64_t faults = reading->reader->faults;
        if (!is_empty_queue(reading, queues) || !is_empty_queue(reading, queues + 16))
            continue;
        uint64_t next = ucx_unsigned(reading, address, UD_NEXT_SENT, 2);
        *connection = (struct ud_connection){
            .end = queues,
            .next_sent = (uint16_t)next,
            .unacknowledged = (uint16_t)(next - 1 - ucx_unsigned(reading, address, UD_LAST_ACKNOWLEDGED, 2)),
            .last_accepted = (uint16_t)ucx_unsigned(reading, queues, LAST_ACCEPTED, 2),
        };
        return connection->unacknowledged <= INT16_MAX && reading->reader->faults == faults;
    }
    return false;
}

/* A connection queues an element of its own, inside itself, whenever a timer tells it to send again. */
static bool has_waiting_sends(const struct ucx_reading *reading, uint64_t address, uint64_t end)
{
    uint64_t last = ucx_word(reading, address, UD_WAITING);
    bool is_own = last > address && last < end;
    return last && (!is_own || ucx_word(reading, last, UCX_NEXT_IN_GROUP) != last);
}

bool ucx_read_ud_lane(struct ucx_reading *reading, uint64_t endpoint, struct ucx_lane *lane)
{
    struct ud_connection connection;
    if (!load_ud(reading, lane->address, &connection))
        return false;
    lane->unacknowledged = connection.unacknowledged;
    return !has_waiting_sends(reading, lane->address, connection.end) ||
           ucx_note_waiting_group(reading, endpoint, lane, lane->address + UD_WAITING);
}

/* Not every connection is a lane: one may only receive, serve to connect rc, or linger after it was closed.
 */
static bool count_ud(struct ucx_reading *reading, const struct ucx_interface *interface, uint64_t address,
                     uint64_t index)
{
    struct ud_connection connection;
    if (ucx_word(reading, address, 0) != interface->address ||
        ucx_unsigned(reading, address, UD_ID, 4) != index || !load_ud(reading, address, &connection))
        return false;
    struct ucx *ucx = reading->ucx;
    ucx->unsent += connection.unacknowledged + has_waiting_sends(reading, address, connection.end);
    ucx->arrivals += connection.last_accepted;
    /* Twice, since a message that stays unexpected takes one off again. */
    ucx->progress += connection.next_sent + 2 * (uint64_t)connection.last_accepted;
    return true;
}

/* The table is its slots, the first free one, their number, the number in use, and its name. A free slot is
 * odd. */
static bool count_all_ud(struct ucx_reading *reading, const struct ucx_interface *interface, uint64_t table)
{
    enum { SLOTS = 12, USED = 16, MAX_SLOTS = 1 << 24 };
    uint64_t slots = ucx_word(reading, table, 0), count = ucx_unsigned(reading, table, SLOTS, 4), found = 0;
    for (uint64_t i = 0; i < count && count <= MAX_SLOTS && !mq_exhausted(reading->reader); i++) {
        uint64_t connection = ucx_word(reading, slots + 8 * i, 0);
        if (connection & 1)
            continue;
        if (!count_ud(reading, interface, connection, i))
            return false;
        found++;
    }
    return found == ucx_unsigned(reading, table, USED, 4);
}

bool ucx_read_ud(struct ucx_reading *reading, const struct ucx_interface *interface)
{
    enum { FIRST_PLACE = 1280, LAST_PLACE = 2560, UNDELIVERED = 32, TABLE_NAME = 24, NEAREST_TABLE = 256 };
    uint64_t pool = interface->address + FIRST_PLACE, end = interface->address + LAST_PLACE;
    while (pool < end && !ucx_is_pool(reading, pool, "ud_recv_skb"))
        pool += 8;
    for (uint64_t table = pool + NEAREST_TABLE; table < end; table += 8)
        if (ucx_points_to_text(reading, table + TABLE_NAME, "ud_eps")) {
            /* UCX's own thread accepts and acknowledges packets, and leaves them here for the rank. */
            reading->ucx->unread += !is_empty_queue(reading, pool + UNDELIVERED);
            return count_all_ud(reading, interface, table);
        }
    return false;
}

/* The counts of work requests posted and completed come last but for the queue pair, which libibverbs made.
 */
static uint64_t find_rc_counts(const struct ucx_reading *reading, uint64_t address)
{
    enum { FIRST_PLACE = 64, LAST_PLACE = 88, QUEUE_PAIR = 8, TYPE = 60, RELIABLE_CONNECTION = 2 };
    for (uint64_t counts = address + FIRST_PLACE; counts <= address + LAST_PLACE; counts += 8) {
        uint64_t pair = ucx_word(reading, counts, QUEUE_PAIR);
        if (ucx_may_be_pointer(pair) && ucx_unsigned(reading, pair, TYPE, 4) == RELIABLE_CONNECTION)
            return counts;
    }
    return 0;
}

bool ucx_read_rc_lane(struct ucx_reading *reading, uint64_t endpoint, struct ucx_lane *lane)
{
    enum { UNSIGNALLED = 24, LINK = 32, WAITING = 48 };
    uint64_t counts = find_rc_counts(reading, lane->address);
    if (!counts || !ucx_is_linked(reading->reader, lane->address + LINK))
        return false;
    uint64_t posted = ucx_unsigned(reading, counts, 0, 2), completed = ucx_unsigned(reading, counts, 2, 2);
    uint64_t open = (uint16_t)(posted - completed);
    uint64_t unsignalled = ucx_unsigned(reading, lane->address, UNSIGNALLED, 2);
    lane->unconfirmed = unsignalled < open ? unsignalled : open;
    lane->unacknowledged = open - lane->unconfirmed;
    reading->ucx->unsent += lane->unacknowledged;
    reading->ucx->progress += posted + completed;
    return ucx_note_waiting_group(reading, endpoint, lane, lane->address + WAITING);
}
