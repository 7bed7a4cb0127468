/* Read every queue in time linear in the operations: each request pool is scanned once.
 *
 * The pools hold every send and receive. Those that wait for a match must also be in ob1's matching lists,
 * which add only a probe's request on the stack. */
#include "communicators.h"
#include "containers.h"
#include "fragments.h"
#include "groups.h"
#include "posted.h"
#include "requests.h"
#include "transports.h"
#include "waits.h"
#include <stdlib.h>

enum { NULL_COMMUNICATOR = 2, ALLOW_OVERTAKING = 0x8, MAX_SLOTS = 4 * MQSX_MAX_COMMUNICATORS };

static const char torn[] = "the rank stopped in the middle of an update, or its memory is corrupt; "
                           "let it run and look again";

struct slot {
    uint64_t comm;    /* 0 if no communicator has this index. */
    size_t number;    /* Among the provider's communicators. */
    int64_t requests; /* Each holds a reference to the communicator. */
    size_t freed_fact;
};

struct reading {
    const struct ompi *ompi;
    struct slot *slots;
    int32_t slot_count;
    struct ompi_awaited awaited;
    struct ompi_posted posted;
    /* Where the walk is. */
    struct ompi_receive *receive; /* Null if the list's item is not among the posted. */
    struct slot *slot;
    int32_t peer;
    int queue;
    bool out_of_order;
    bool stray; /* The pool has a request in use that belongs to no communicator. */
};

static void mark(const struct reading *reading, const struct slot *slot, int queue)
{
    struct mq_communicator *communicator = &reading->ompi->provider->communicators[slot->number];
    if (!communicator->incomplete[queue])
        communicator->incomplete[queue] = torn;
}

static bool add_request(struct reading *reading, const struct slot *slot, struct ompi_request *request)
{
    const struct ompi *ompi = reading->ompi;
    struct mq_operation operation = MQ_BLANK_OPERATION;
    int queue = request->kind == OMPI_SEND ? MQS_SENDS : MQS_RECEIVES;
    request->has_waiter |= !request->complete && ompi_is_awaited(&reading->awaited, slot->comm, request->tag);
    operation.part_of = ompi_part_of(&reading->awaited, slot->comm, request->tag);
    if (!ompi_read_request(ompi, request, &operation))
        mark(reading, slot, queue);
    /* Sequence numbers wrap, so order by the distance back from the latest. */
    uint64_t matching = ompi_word(ompi, slot->comm, ompi->comm.pml);
    int64_t order = INT64_MAX;
    if (request->state == OMPI_ACTIVE && queue == MQS_RECEIVES) {
        order = -(int64_t)((uint32_t)ompi_int(ompi, matching, ompi->ob1_comm.posted) -
                           (uint32_t)request->sequence);
    } else if (request->state == OMPI_ACTIVE && request->peer >= 0) {
        uint64_t peers = ompi_word(ompi, matching, ompi->ob1_comm.peers);
        uint64_t record =
            mq_read_word(ompi->reader, peers + (uint64_t)request->peer * (uint64_t)ompi->reader->word);
        uint16_t age = (uint16_t)((uint32_t)ompi_int(ompi, record, ompi->ob1_peer.sent) - request->sequence);
        order = (int64_t)request->peer * 65536 - age;
    }
    return mq_add_operation(ompi->provider, &operation, slot->number, queue, order);
}

static const struct ompi_links *recall_posted(void *context, uint64_t item)
{
    struct reading *reading = context;
    reading->receive = ompi_find_posted(&reading->posted, item);
    return reading->receive ? &reading->receive->links : NULL;
}

static bool visit_posted(void *context, uint64_t item)
{
    struct reading *reading = context;
    struct ompi_receive *receive = reading->receive;
    if (receive) {
        receive->is_listed =
            &reading->slots[receive->slot] == reading->slot && receive->peer == reading->peer;
        return receive->is_listed;
    }
    struct ompi_request request;
    if (!ompi_load_request(reading->ompi, item, &request) || request.state != OMPI_ACTIVE ||
        request.kind == OMPI_SEND || request.comm != reading->slot->comm || request.peer != reading->peer)
        return false;
    if (request.matched || request.complete)
        return true; /* On its way out; the pool has it. */
    if (request.kind != OMPI_PROBE)
        mark(reading, reading->slot, MQS_RECEIVES);
    request.has_waiter |= request.kind >= OMPI_IPROBE;
    return add_request(reading, reading->slot, &request);
}

static bool check_posted(struct reading *reading, uint64_t list)
{
    return ompi_walk_known_list(reading->ompi, list, recall_posted, visit_posted, reading);
}

static bool add_fragment(struct reading *reading, uint64_t fragment, uint8_t state)
{
    struct mq_operation operation = MQ_BLANK_OPERATION;
    if (!ompi_read_fragment(reading->ompi, reading->slot->comm, reading->peer, fragment, &operation))
        return false;
    operation.state = state;
    operation.waited_on = false;
    operation.out_of_order = reading->out_of_order;
    return mq_add_operation(reading->ompi->provider, &operation, reading->slot->number, MQS_UNEXPECTED,
                            2 * (int64_t)reading->peer + (state == MQ_STATE_MATCHED));
}

static bool visit_fragment(void *context, uint64_t fragment)
{
    return add_fragment(context, fragment, MQ_STATE_PENDING);
}

/* Fragments that came early form a ring, and each heads a ring of those that directly follow it. */
static bool visit_run(void *context, uint64_t fragment)
{
    const struct ompi *ompi = ((struct reading *)context)->ompi;
    return visit_fragment(context, fragment) &&
           ompi_walk_ring(ompi, ompi_word(ompi, fragment, ompi->fragment.range), visit_fragment, context);
}

static void read_peer(struct reading *reading, uint64_t record)
{
    const struct ompi *ompi = reading->ompi;
    bool known = ompi_is(ompi, record, CLASS_OB1_PEER);
    int32_t world_peer =
        ompi_world_rank(ompi, ompi_word(ompi, reading->slot->comm, ompi->comm.remote_group), reading->peer);
    if (known && world_peer >= 0)
        ompi_note_contact(ompi->provider->state, world_peer, record);
    if (!known || !check_posted(reading, record + (uint64_t)ompi->ob1_peer.receives))
        mark(reading, reading->slot, MQS_RECEIVES);
    bool whole =
        known && ompi_walk_list(ompi, record + (uint64_t)ompi->ob1_peer.unexpected, visit_fragment, reading);
    reading->out_of_order = true;
    whole &= known &&
             ompi_walk_ring(ompi, ompi_word(ompi, record, ompi->ob1_peer.out_of_order), visit_run, reading);
    reading->out_of_order = false;
    if (!whole)
        mark(reading, reading->slot, MQS_UNEXPECTED);
}

static void put_traffic(struct reading *reading, uint64_t record)
{
    const struct ompi *ompi = reading->ompi;
    struct mq_facts *facts = &ompi->provider->facts;
    mq_put_item_object(facts);
    mq_put_number(facts, MQ_FIELD(traffic, peer), reading->peer);
    mq_put_unsigned(facts, MQ_FIELD(traffic, sent), (uint16_t)ompi_int(ompi, record, ompi->ob1_peer.sent));
    mq_put_unsigned(facts, MQ_FIELD(traffic, received),
                    (uint16_t)(ompi_unsigned(ompi, record, ompi->ob1_peer.expected, 2) - 1));
    mq_put_end(facts);
}

/* Visits the peers that have been used. Returns whether the table and all its records are sound. */
static bool walk_peers(struct reading *reading, void (*visit)(struct reading *, uint64_t record))
{
    const struct ompi *ompi = reading->ompi;
    uint64_t comm = reading->slot->comm, matching = ompi_word(ompi, comm, ompi->comm.pml);
    int32_t count = ompi_group_size(ompi, ompi_word(ompi, comm, ompi->comm.remote_group));
    if (!ompi_is(ompi, matching, CLASS_OB1_COMM) || count < 0 ||
        ompi_word(ompi, matching, ompi->ob1_comm.peer_count) != (uint64_t)count)
        return false;
    uint64_t peers = ompi_word(ompi, matching, ompi->ob1_comm.peers);
    bool sound = true;
    for (reading->peer = 0; reading->peer < count; reading->peer++) {
        uint64_t faults = ompi->reader->faults;
        uint64_t record = ompi_word(ompi, peers, reading->peer * ompi->reader->word);
        if (ompi->reader->faults != faults)
            return false;
        if (record) {
            sound &= ompi_is(ompi, record, CLASS_OB1_PEER);
            visit(reading, record);
        }
    }
    return sound;
}

static bool read_communicator(struct reading *reading, uint64_t comm, struct ompi_shared_group *shared)
{
    const struct ompi *ompi = reading->ompi;
    struct mq_provider *provider = ompi->provider;
    struct slot *slot = reading->slot;
    size_t first = provider->facts.count;
    uint64_t matching = ompi_word(ompi, comm, ompi->comm.pml);
    *slot = (struct slot){.comm = comm, .number = provider->communicator_count};
    bool sound = ompi_put_communicator(ompi, comm, shared);
    slot->freed_fact = provider->facts.count;
    mq_put_flag(&provider->facts, MQ_FIELD(communicator, freed), false);
    mq_put_unsigned(&provider->facts, MQ_FIELD(communicator, posted),
                    (uint32_t)ompi_int(ompi, matching, ompi->ob1_comm.posted));
    /* Where messages may overtake each other, ob1 does not number them. */
    if (!(ompi_int(ompi, comm, ompi->comm.assertions) & ALLOW_OVERTAKING)) {
        size_t traffic = provider->facts.count;
        mq_put_list(&provider->facts, MQ_FIELD(communicator, traffic));
        if (walk_peers(reading, put_traffic))
            mq_put_end(&provider->facts);
        else
            provider->facts.count = traffic;
    }
    if (!mq_add_communicator(provider, first)) {
        slot->comm = 0;
        return false;
    }
    for (int queue = 0; !sound && queue < MQS_QUEUES; queue++)
        mark(reading, slot, queue);
    return true;
}

static void read_lists(struct reading *reading, struct slot *slot)
{
    const struct ompi *ompi = reading->ompi;
    reading->slot = slot;
    if (!walk_peers(reading, read_peer)) {
        mark(reading, slot, MQS_RECEIVES);
        mark(reading, slot, MQS_UNEXPECTED);
    }
    reading->peer = OMPI_ANY;
    if (!check_posted(reading, ompi_word(ompi, slot->comm, ompi->comm.pml) + (uint64_t)ompi->ob1_comm.wild))
        mark(reading, slot, MQS_RECEIVES);
}

/* A receive that is in no list may be about to enter one, or have just been matched. */
static void mark_unlisted(const struct reading *reading)
{
    for (size_t i = 0; i < reading->posted.count; i++) {
        const struct ompi_receive *receive = &reading->posted.receives[i];
        if (receive->is_listed)
            continue;
        mark(reading, &reading->slots[receive->slot], MQS_RECEIVES);
        reading->ompi->provider->operations[receive->operation].state = MQ_UNKNOWN;
    }
}

/* Under another PML, whose messages carry the index as their context. */
static bool describe_communicator(struct reading *reading, uint64_t comm, struct ompi_shared_group *shared)
{
    const struct ompi *ompi = reading->ompi;
    struct mq_provider *provider = ompi->provider;
    size_t first = provider->facts.count;
    *reading->slot = (struct slot){.comm = comm, .number = provider->communicator_count};
    bool sound = ompi_put_communicator(ompi, comm, shared);
    mq_put_number(&provider->facts, MQ_FIELD(communicator, context_id),
                  ompi_int(ompi, comm, ompi->comm.index));
    if (!mq_add_communicator(provider, first))
        return false;
    for (int queue = 0; !sound && queue < MQS_QUEUES; queue++)
        mark(reading, reading->slot, queue);
    return true;
}

static void read_communicators(struct reading *reading, uint64_t table)
{
    const struct ompi *ompi = reading->ompi;
    struct ompi_shared_group shared = {0};
    for (int32_t index = 0; index < reading->slot_count; index++) {
        uint64_t faults = ompi->reader->faults, comm = ompi_array_item(ompi, table, index);
        if (ompi->reader->faults != faults) {
            ompi->provider->incomplete = torn;
            return;
        }
        /* While ranks agree on an index, its slot holds 1 or the parent. */
        if (comm <= 1 || index == NULL_COMMUNICATOR)
            continue;
        reading->slot = &reading->slots[index];
        bool has_room = true;
        if (!ompi_is(ompi, comm, CLASS_COMMUNICATOR))
            ompi->provider->incomplete = torn;
        else if (ompi_int(ompi, comm, ompi->comm.index) != index)
            continue;
        else if (!ompi->has_ob1)
            has_room = describe_communicator(reading, comm, &shared);
        else if (ompi_word(ompi, comm, ompi->comm.pml))
            has_room = read_communicator(reading, comm, &shared);
        if (!has_room)
            return;
    }
    if (!reading->slots[0].comm)
        ompi->provider->incomplete = torn;
}

static bool visit_pooled(void *context, uint64_t item)
{
    struct reading *reading = context;
    const struct ompi *ompi = reading->ompi;
    struct ompi_request request;
    bool sound = ompi_load_request(ompi, item, &request);
    if (sound && request.state == OMPI_INVALID)
        return true;
    /* A request is inactive for a moment while it is filled in, and has not been posted yet. */
    if (request.state == OMPI_INACTIVE && !request.persistent)
        return true;
    int32_t index = sound ? ompi_int(ompi, request.comm, ompi->comm.index) : -1;
    if (index < 0 || index >= reading->slot_count || reading->slots[index].comm != request.comm ||
        (request.kind == OMPI_SEND) != (reading->queue == MQS_SENDS)) {
        reading->stray = true;
        return true;
    }
    struct slot *slot = reading->slot = &reading->slots[index];
    slot->requests++;
    if (request.kind >= OMPI_IPROBE && request.complete) {
        /* A matched probe took this message, which now waits for MPI_Mrecv. */
        reading->peer = ompi_int(ompi, item, ompi->request.status + ompi->status.source);
        if (!add_fragment(reading, ompi_word(ompi, item, ompi->pml_request.buffer), MQ_STATE_MATCHED))
            mark(reading, slot, MQS_UNEXPECTED);
    } else if (request.kind == OMPI_SEND || request.state != OMPI_ACTIVE || request.matched ||
               request.complete) {
        add_request(reading, slot, &request);
    } else if (request.kind != OMPI_IMPROBE) {
        struct ompi_receive receive = {
            item, ompi_read_links(ompi, item), (uint32_t)ompi->provider->operation_count, index, request.peer,
            false};
        request.has_waiter |= request.kind >= OMPI_IPROBE;
        if (add_request(reading, slot, &request))
            ompi_add_posted(&reading->posted, &receive);
    }
    return true;
}

static void read_pool(struct reading *reading, const char *symbol, enum ompi_class class, int queue)
{
    const struct ompi *ompi = reading->ompi;
    reading->queue = queue;
    reading->stray = false;
    if (!ompi_walk_pool(ompi, mq_symbol(ompi->reader, symbol), class, visit_pooled, reading) ||
        reading->stray)
        mq_mark_all(ompi->provider, queue, torn);
}

void provider_read(struct mq_provider *provider)
{
    struct ompi *ompi = provider->state;
    ompi->contact_count = 0;
    ompi->knows_contacts = ompi->has_ob1;
    uint64_t table = mq_symbol(ompi->reader, "ompi_mpi_communicators");
    struct reading reading = {.ompi = ompi, .slot_count = ompi_array_size(ompi, table)};
    if (reading.slot_count > MAX_SLOTS) {
        reading.slot_count = MAX_SLOTS;
        provider->incomplete = torn;
    }
    reading.slots = reading.slot_count > 0 ? calloc((size_t)reading.slot_count, sizeof *reading.slots) : NULL;
    if (!reading.slots) {
        provider->incomplete = torn;
        return;
    }
    if (!ompi->has_ob1) {
        read_communicators(&reading, table);
        free(reading.slots);
        return;
    }
    ompi_find_awaited(ompi, &reading.awaited);
    read_communicators(&reading, table);
    read_pool(&reading, "mca_pml_base_send_requests", CLASS_OB1_SEND, MQS_SENDS);
    read_pool(&reading, "mca_pml_base_recv_requests", CLASS_OB1_RECEIVE, MQS_RECEIVES);
    ompi_index_posted(&reading.posted);
    for (struct slot *slot = reading.slots; slot < reading.slots + reading.slot_count; slot++) {
        if (slot->comm)
            read_lists(&reading, slot);
        /* MPI_Comm_free only drops the user's reference, so it shows as requests holding all the rest. */
        if (slot->requests && slot->requests == ompi_references(ompi, slot->comm) &&
            !(ompi_int(ompi, slot->comm, ompi->comm.flags) & OMPI_COMM_INTRINSIC))
            mq_set_number(&provider->facts, slot->freed_fact, true);
    }
    mark_unlisted(&reading);
    ompi_release_posted(&reading.posted);
    free(reading.slots);
}
