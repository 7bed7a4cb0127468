/* UCX's part of TCP: a buffer each way for each socket. The kernel holds the rest. */
#include "tcp.h"
#include "containers.h"
#include <string.h>

enum {
    STATE = 9,
    SOCKET = 16,
    TO_SEND = 48,
    SENT = 56,
    RECEIVED = 80,
    PARSED = 88,
    WAITING = 96,
    LINK = 128
};
enum { CLOSED = 0, AWAITING_MAGIC_NUMBER = 2, CONNECTED = 5, MAX_SOCKETS = 1 << 20 };

/* The connections of one interface, as they are counted. */
struct tally {
    const struct ucx_interface *interface;
    uint64_t being_made; /* Those that UCX counts as outstanding for that reason. */
};

static bool add_socket(struct ucx *ucx, int32_t socket)
{
    int32_t *all = mq_grow(ucx->sockets, ucx->socket_count, &ucx->socket_capacity, sizeof *all, MAX_SOCKETS);
    if (!all)
        return false;
    ucx->sockets = all;
    all[ucx->socket_count++] = socket;
    return true;
}

/* Fills in all but the lane's queue. Returns whether it makes sense. */
static bool load_connection(const struct ucx_reading *reading, struct ucx_lane *lane)
{
    uint64_t faults = reading->reader->faults, address = lane->address;
    uint64_t state = ucx_unsigned(reading, address, STATE, 1);
    uint64_t unsent = ucx_word(reading, address, TO_SEND) - ucx_word(reading, address, SENT);
    uint64_t unread = ucx_word(reading, address, RECEIVED) - ucx_word(reading, address, PARSED);
    int32_t socket = mq_read_int(reading->reader, address + SOCKET);
    if (state > CONNECTED || socket < -1 || unsent > UINT32_MAX || unread > UINT32_MAX ||
        reading->reader->faults != faults)
        return false;
    lane->connecting |= state != CLOSED && state != CONNECTED;
    lane->socket = socket;
    lane->unsent_bytes = unsent;
    lane->unread_bytes = unread;
    return true;
}

bool ucx_read_tcp_lane(struct ucx_reading *reading, uint64_t endpoint, struct ucx_lane *lane)
{
    return load_connection(reading, lane) &&
           ucx_note_waiting_queue(reading, endpoint, lane, lane->address + WAITING);
}

/* Not every connection is a lane: one that a peer opened may only receive. One that is still being made, as
 * to a rank that has been outside MPI since its start, takes no message: those stay in its waiting queue. */
static bool count_connection(struct ucx_reading *reading, struct tally *tally, uint64_t link)
{
    struct ucx_lane lane = {.address = link - LINK};
    if (ucx_word(reading, lane.address, 0) != tally->interface->address || !load_connection(reading, &lane))
        return false;
    bool has_waiting = ucx_word(reading, lane.address, WAITING + 8) != lane.address + WAITING;
    reading->ucx->unsent += lane.unsent_bytes + has_waiting;
    tally->being_made +=
        lane.connecting && ucx_unsigned(reading, lane.address, STATE, 1) != AWAITING_MAGIC_NUMBER;
    reading->ucx->unread += lane.unread_bytes;
    return lane.socket < 0 || add_socket(reading->ucx, lane.socket);
}

/* A list with no head of its own. */
static bool count_circle(struct ucx_reading *reading, struct tally *tally, uint64_t first)
{
    if (!first)
        return true;
    struct ucx_walk walk = ucx_walk(reading->reader, first);
    do {
        if (!count_connection(reading, tally, walk.link))
            return false;
    } while (ucx_next_in_list(&walk));
    return walk.whole;
}

/* Connections that wait to be paired with one in the other direction are in a hash table of peers, and
 * not in the interface's list. It has two bits for each bucket, which are clear if it is in use. */
static bool count_unpaired(struct ucx_reading *reading, struct tally *tally, uint64_t table)
{
    enum { USED = 4, BITS = 16, PEERS = 24 };
    uint64_t buckets = ucx_unsigned(reading, table, 0, 4), found = 0, faults = reading->reader->faults;
    uint64_t bits = ucx_word(reading, table, BITS), peers = ucx_word(reading, table, PEERS);
    for (uint64_t i = 0; i < buckets && reading->reader->faults == faults; i++) {
        if (ucx_unsigned(reading, bits + i / 16 * 4, 0, 4) >> (i % 16 * 2) & 3)
            continue;
        uint64_t peer = ucx_word(reading, peers + 8 * i, 0);
        if (!count_circle(reading, tally, ucx_word(reading, peer, 0)) ||
            !count_circle(reading, tally, ucx_word(reading, peer, 8)))
            return false;
        found++;
    }
    return found == ucx_unsigned(reading, table, USED, 4) && reading->reader->faults == faults;
}

/* The interface's list of connections comes just before the name of its device. */
static uint64_t find_connections(const struct ucx_reading *reading, const struct ucx_interface *interface)
{
    enum { FIRST_PLACE = 1280, LAST_PLACE = 2048, NAME = 16, NAME_SIZE = 16 };
    for (uint64_t offset = FIRST_PLACE; offset < LAST_PLACE; offset += 8) {
        char name[NAME_SIZE];
        uint64_t list = interface->address + offset;
        if (strcmp(mq_read_text(reading->reader, list + NAME, name, sizeof name), interface->device) == 0 &&
            ucx_is_linked(reading->reader, list))
            return list;
    }
    return 0;
}

bool ucx_read_tcp(struct ucx_reading *reading, const struct ucx_interface *interface)
{
    enum { LISTENER = -144, UNPAIRED = -136, OUTSTANDING = 72 };
    uint64_t list = find_connections(reading, interface);
    if (!list || !add_socket(reading->ucx, (int32_t)ucx_unsigned(reading, list, LISTENER, 4)))
        return false;
    struct tally tally = {.interface = interface};
    struct ucx_walk walk = ucx_walk(reading->reader, list);
    while (ucx_next_in_list(&walk))
        if (!count_connection(reading, &tally, walk.link))
            return false;
    bool whole = walk.whole && count_unpaired(reading, &tally, list + (uint64_t)UNPAIRED);
    /* UCX's own count of unsent bytes, connections being made and writes not yet acknowledged. */
    reading->ucx->unsent += ucx_word(reading, list, OUTSTANDING) != tally.being_made;
    return whole;
}
