#include "endpoints.h"
#include "containers.h"
#include "layout.h"
#include "shared_memory.h"
#include "tcp.h"
#include "verbs.h"
#include <stdlib.h>
#include <string.h>

enum { MAX_ENDPOINTS = 1 << 20 };

static enum ucx_transport_kind kind_of(const char *transport)
{
    static const struct {
        const char *name;
        enum ucx_transport_kind kind;
    } known[] = {
        {"sysv", UCX_SHARED_MEMORY},  {"posix", UCX_SHARED_MEMORY},
        {"xpmem", UCX_SHARED_MEMORY}, {"tcp", UCX_TCP},
        {"self", UCX_SELF},           {"cma", UCX_COPIER},
        {"knem", UCX_COPIER},         {"cuda_copy", UCX_COPIER},
        {"cuda_ipc", UCX_COPIER},     {"gdr_copy", UCX_COPIER},
        {"rocm_copy", UCX_COPIER},    {"rocm_ipc", UCX_COPIER},
        {"ud_verbs", UCX_UD},         {"rc_verbs", UCX_RC},
    };
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (strcmp(transport, known[i].name) == 0)
            return known[i].kind;
    return UCX_UNREAD_TRANSPORT;
}

static bool hides_messages(const struct ucx_interface *interface)
{
    return interface->kind == UCX_RC || interface->kind == UCX_UNREAD_TRANSPORT;
}

bool ucx_read_interfaces(struct ucx_reading *reading)
{
    struct ucx_worker *worker = reading->worker;
    uint64_t records = ucx_word(reading, reading->matching, UCX_INTERFACES);
    uint64_t count = ucx_unsigned(reading, reading->matching, UCX_INTERFACE_COUNT, 4);
    if (!count || count > UCX_MAX_INTERFACES ||
        !(worker->interfaces = calloc(count, sizeof *worker->interfaces)))
        return false;
    bool whole = true;
    for (uint64_t i = 0; i < count; i++) {
        uint64_t record = ucx_word(reading, records + 8 * i, 0);
        if (ucx_word(reading, record, UCX_INTERFACE_WORKER) != worker->address)
            return false;
        struct ucx_interface *interface = &worker->interfaces[worker->interface_count++];
        uint64_t resource =
            reading->resources + UCX_RESOURCE_SIZE * ucx_unsigned(reading, record, UCX_INTERFACE_RESOURCE, 1);
        interface->address = ucx_word(reading, record, 0);
        mq_read_text(reading->reader, resource, interface->transport, UCX_TRANSPORT_NAME_SIZE + 1);
        mq_read_text(reading->reader, resource + UCX_TRANSPORT_NAME_SIZE, interface->device,
                     UCX_DEVICE_NAME_SIZE + 1);
        interface->kind = kind_of(interface->transport);
        if (interface->kind == UCX_SHARED_MEMORY)
            whole &= ucx_read_shared_memory(reading, interface);
        else if (interface->kind == UCX_TCP)
            whole &= ucx_read_tcp(reading, interface);
        else if (interface->kind == UCX_UD && !ucx_read_ud(reading, interface))
            interface->kind = UCX_UNREAD_TRANSPORT;
        reading->ucx->transit_is_partial |= hides_messages(interface);
    }
    return whole;
}

/* A transport's endpoint starts with its interface. */
static const struct ucx_interface *interface_of(const struct ucx_reading *reading, uint64_t lane)
{
    uint64_t address = ucx_word(reading, lane, 0);
    for (size_t i = 0; address && i < reading->worker->interface_count; i++)
        if (reading->worker->interfaces[i].address == address)
            return &reading->worker->interfaces[i];
    return NULL;
}

/* Until the peer has answered, a proxy stands in for the lane and holds its sends. It points back at the
 * endpoint, then at the real lane. */
static bool read_proxy(struct ucx_reading *reading, uint64_t endpoint, struct ucx_lane *lane)
{
    enum { LAST_PLACE = 512, REAL_LANE = 8, QUEUE = 24 };
    uint64_t proxy = lane->address;
    lane->address = 0;
    for (uint64_t offset = 8; offset < LAST_PLACE; offset += 8)
        if (ucx_word(reading, proxy + offset, 0) == endpoint) {
            lane->connecting = true;
            lane->address = ucx_word(reading, proxy + offset, REAL_LANE);
            lane->interface = lane->address ? interface_of(reading, lane->address) : NULL;
            return ucx_note_waiting_queue(reading, endpoint, lane, proxy + offset + QUEUE);
        }
    return false;
}

static bool read_transport(struct ucx_reading *reading, uint64_t endpoint, struct ucx_lane *lane)
{
    switch (lane->interface->kind) {
    case UCX_SHARED_MEMORY:
        return ucx_read_shared_memory_lane(reading, endpoint, lane);
    case UCX_TCP:
        return ucx_read_tcp_lane(reading, endpoint, lane);
    case UCX_UD:
        return ucx_read_ud_lane(reading, endpoint, lane);
    case UCX_RC:
        return ucx_read_rc_lane(reading, endpoint, lane);
    default:
        return lane->interface->kind != UCX_UNREAD_TRANSPORT;
    }
}

/* Returns false if the lane is not as it should be. Nothing is expected of one that may be hidden. */
static bool read_lane(struct ucx_reading *reading, struct ucx_endpoint *endpoint, uint64_t address)
{
    struct ucx_lane *lane = &endpoint->lanes[endpoint->lane_count++];
    *lane = (struct ucx_lane){.address = address, .interface = interface_of(reading, address), .socket = -1};
    bool whole = lane->interface || read_proxy(reading, endpoint->address, lane);
    bool is_read = !lane->interface || read_transport(reading, endpoint->address, lane);
    if (lane->busy)
        reading->ucx->unsent += lane->queued ? lane->queued : 1;
    if (!whole || !is_read)
        lane->queued = MQ_UNKNOWN_WIDE;
    return whole && (is_read || hides_messages(lane->interface));
}

/* With assertions the flags are twice as wide, and the lanes start a word later. What then lies where
 * the first lane would be is too small for an address, or is not aligned, or points to no lane. */
static bool has_wide_flags(const struct ucx_reading *reading, uint64_t endpoint)
{
    uint64_t lane = ucx_word(reading, endpoint, 16);
    return !ucx_may_be_pointer(lane) || !ucx_may_be_pointer(ucx_word(reading, lane, 0));
}

static bool read_endpoint(struct ucx_reading *reading, struct ucx_endpoint *endpoint)
{
    enum { FAILED = 0x8 };
    uint64_t address = endpoint->address;
    bool wide = has_wide_flags(reading, address);
    int lanes = wide ? 24 : 16, flags_place = wide ? 16 : 14, message_lane_place = 12;
    if (reading->release >= 21) {
        flags_place = 12;
        message_lane_place = wide ? 17 : 15;
    }
    uint64_t flags = ucx_unsigned(reading, address, flags_place, wide ? 4 : 2);
    int message_lane = (int)ucx_unsigned(reading, address, message_lane_place, 1);
    int count = reading->release >= 14 ? UCX_MAX_LANES - 1 : UCX_MAX_LANES; /* Any others are elsewhere. */
    bool whole = true;
    endpoint->failed = flags & FAILED;
    if (endpoint->failed) { /* UCX discards its lanes, and whatever was in them. */
        endpoint->lanes[endpoint->lane_count++] = (struct ucx_lane){.queued = MQ_UNKNOWN_WIDE, .socket = -1};
        return false;
    }
    for (int i = 0; i < count; i++) {
        int index = message_lane < count ? (message_lane + i) % count : i;
        uint64_t lane = ucx_word(reading, address, lanes + 8 * index);
        if (lane)
            whole &= read_lane(reading, endpoint, lane);
    }
    /* A message's envelope always takes the one lane. The others move data, for receives that show as
     * matched. */
    struct ucx_lane *first = &endpoint->lanes[0];
    bool is_known = message_lane < count && first->interface;
    first->hidden = is_known ? hides_messages(first->interface) : reading->ucx->transit_is_partial;
    return whole;
}

/* The link is in an extension of the endpoint: at a fixed distance before 1.14, and pointing to it since. */
static uint64_t endpoint_at(const struct ucx_reading *reading, uint64_t link)
{
    enum { STRIDE = 128 * 1024 };
    return reading->release >= 14 ? ucx_word(reading, link, -16) : link - 8 - STRIDE;
}

static int compare_endpoints(const void *left, const void *right)
{
    uint64_t a = ((const struct ucx_endpoint *)left)->address;
    uint64_t b = ((const struct ucx_endpoint *)right)->address;
    return (a > b) - (a < b);
}

bool ucx_read_endpoints(struct ucx_reading *reading)
{
    struct ucx_worker *worker = reading->worker;
    bool whole = true;
    struct ucx_walk walk = ucx_walk(reading->reader, reading->matching + (uint64_t)UCX_ENDPOINTS);
    while (ucx_next_in_list(&walk)) {
        uint64_t address = endpoint_at(reading, walk.link);
        if (ucx_word(reading, address, 0) != worker->address)
            break;
        struct ucx_endpoint *all = mq_grow(worker->endpoints, worker->endpoint_count,
                                           &worker->endpoint_capacity, sizeof *all, MAX_ENDPOINTS);
        if (!all)
            break;
        worker->endpoints = all;
        struct ucx_endpoint *endpoint = &all[worker->endpoint_count++];
        *endpoint = (struct ucx_endpoint){.address = address, .world_rank = MQ_UNKNOWN_SMALL};
        whole &= read_endpoint(reading, endpoint);
    }
    if (worker->endpoint_count)
        qsort(worker->endpoints, worker->endpoint_count, sizeof *worker->endpoints, compare_endpoints);
    uint64_t count = ucx_unsigned(reading, reading->matching, UCX_ENDPOINT_COUNT, 4);
    worker->has_all_endpoints = walk.whole && worker->endpoint_count == count;
    if (!worker->has_all_endpoints)
        ucx_mark(reading, MQS_SENDS, ucx_torn);
    return whole && worker->has_all_endpoints;
}
