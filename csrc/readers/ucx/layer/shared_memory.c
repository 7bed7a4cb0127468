/* sysv, posix and xpmem. Each interface receives from all its peers through one ring of slots. */
#include "shared_memory.h"

enum { CONTROL_SIZE = 192 };

/* An interface and an endpoint both point to a ring's control block, and then to the slots behind it. */
static bool points_to_ring(const struct ucx_reading *reading, uint64_t place)
{
    uint64_t control = ucx_word(reading, place, 0);
    return ucx_may_be_pointer(control) && ucx_word(reading, place, 8) == control + CONTROL_SIZE;
}

/* Senders advance the head before they write. The interface advances its index once UCX has taken the
 * message, and publishes it as the ring's tail only now and then. */
bool ucx_read_shared_memory(struct ucx_reading *reading, const struct ucx_interface *interface)
{
    enum { FIRST_PLACE = 1024, LAST_PLACE = 2048, READ_INDEX = 24, SHIFT = 32, MASK = 36, SCHEDULED = 96 };
    const uint64_t armed = (uint64_t)1 << 63;
    for (uint64_t offset = FIRST_PLACE; offset < LAST_PLACE; offset += 8) {
        uint64_t place = interface->address + offset, faults = reading->reader->faults;
        if (!points_to_ring(reading, place))
            continue;
        uint64_t head = ucx_word(reading, ucx_word(reading, place, 0), 0) & ~armed;
        uint64_t taken = ucx_word(reading, place, READ_INDEX);
        uint64_t shift = ucx_unsigned(reading, place, SHIFT, 1),
                 slots = ucx_unsigned(reading, place, MASK, 4) + 1;
        if (shift > 31 || slots != (uint64_t)1 << shift)
            return false;
        /* Twice, since a message that stays unexpected takes one off again. */
        reading->ucx->progress += 2 * taken;
        reading->ucx->arrivals += head;
        reading->ucx->unread += head - taken;
        /* The list of lanes that have something to send. */
        reading->ucx->unsent += ucx_word(reading, place, SCHEDULED + 8) != place + SCHEDULED;
        return head - taken <= slots && reading->reader->faults == faults;
    }
    return false;
}

/* Sends that found the peer's ring full wait in the lane's group. */
bool ucx_read_shared_memory_lane(struct ucx_reading *reading, uint64_t endpoint, struct ucx_lane *lane)
{
    enum { WAITING = 72 };
    uint64_t place = lane->address + 8;
    if (!points_to_ring(reading, place))
        place += 8; /* A build with statistics. */
    if (!points_to_ring(reading, place))
        return false;
    return ucx_note_waiting_group(reading, endpoint, lane, place + WAITING);
}
