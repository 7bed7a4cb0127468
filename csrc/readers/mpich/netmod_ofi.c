#include "netmod_ofi.h"
#include "addresses.h"
#include "datatypes.h"
#include "netmod_ucx.h"
#include "search.h"
#include "shared_memory.h"

#define IN_LIBFABRIC(what) "libfabric may hold " what " where they cannot be seen; " MPICH_TRACK

/* From the bottom, match bits are the tag, the sender's rank, the context and the protocol. The rank is there
 * only if the provider cannot carry it beside the tag. */
struct match_layout {
    int tag_bits, source_bits, context_bits;
};
enum { ACKNOWLEDGEMENT = 1, SYNCHRONOUS = 8, ANNOUNCED = 16, PROGRAMS_OWN = SYNCHRONOUS | ANNOUNCED };

struct joining {
    struct mpich *mpich;
    struct mpich_snapshot *snapshot;
    struct match_layout layout;
    uint64_t address; /* The last that was looked up, and its world rank. */
    mq_small rank;
};

struct envelope {
    int32_t tag, source, context;
    uint64_t protocol;
};

static struct envelope envelope_in(const struct match_layout *layout, uint64_t match)
{
    uint64_t from_source = match >> layout->tag_bits, from_context = from_source >> layout->source_bits;
    return (struct envelope){.tag = (int32_t)(match & ((1U << layout->tag_bits) - 1)),
                             .source = (int32_t)(from_source & ((1U << layout->source_bits) - 1)),
                             .context = (int32_t)(from_context & ((1U << layout->context_bits) - 1)),
                             .protocol = from_context >> layout->context_bits};
}

static mq_small rank_at(struct joining *joining, uint64_t address)
{
    if (address >= OFI_MAX_ADDRESSES)
        return MQ_UNKNOWN_SMALL;
    if (address != joining->address)
        joining->rank = mpich_rank_at_ofi_address(joining->mpich, (int32_t)address);
    joining->address = address;
    return joining->rank;
}

static struct mpich_entry *entry_of(const struct joining *joining, uint64_t request, int queue)
{
    struct mpich_entry *entry = mpich_entry_of(joining->snapshot, request);
    return entry && entry->is_in_netmod && entry->queue == queue ? entry : NULL;
}

/* MPICH gives libfabric a pointer into its request. */
static struct mpich_entry *holder_of(const struct joining *joining, const struct ofi_operation *found)
{
    return entry_of(joining, found->context - (uint64_t)joining->mpich->request.device, found->queue);
}

static void take_receive(struct joining *joining, const struct ofi_operation *found)
{
    struct envelope wanted = envelope_in(&joining->layout, found->tag);
    struct mpich_entry *entry = holder_of(joining, found);
    if (!entry || (!entry->twin && entry->context != wanted.context))
        return;
    struct mq_operation *operation = &entry->operation;
    entry->is_found = true;
    entry->is_hidden |= wanted.protocol != 0; /* It takes the data of a receive that is listed itself. */
    entry->order = found->order;
    operation->state = MQ_STATE_PENDING;
    operation->tag = found->ignored & 1 ? MQ_ANY : wanted.tag;
    if (operation->bytes == MQ_UNKNOWN_WIDE) /* Before 4.3, MPICH keeps no count. */
        operation->bytes = found->bytes;
    if (joining->layout.source_bits)
        operation->peer = envelope_in(&joining->layout, found->ignored).source ? MQ_ANY : wanted.source;
    else if (found->address == OFI_NO_ADDRESS)
        operation->peer = MQ_ANY;
    else
        operation->world_peer = rank_at(joining, found->address);
}

/* A send keeps nothing, not even its communicator. */
static void take_destination(struct joining *joining, struct mpich_entry *entry, struct envelope envelope,
                             uint64_t address)
{
    struct mq_operation *operation = &entry->operation;
    entry->is_found = true;
    entry->context = envelope.context;
    operation->state = MQ_STATE_PENDING;
    operation->tag = envelope.tag;
    if (address != OFI_NO_ADDRESS)
        operation->world_peer = rank_at(joining, address);
    if (!entry->comm)
        entry->comm = mpich_sending_communicator(joining->mpich, joining->snapshot, entry, envelope.source);
}

static mq_small source_of(const struct joining *joining, const struct ofi_operation *found)
{
    enum { RANK_IN_DATA = (1 << 30) - 1 };
    if (joining->layout.source_bits)
        return envelope_in(&joining->layout, found->tag).source;
    return found->has_data ? (int32_t)(found->data & RANK_IN_DATA) : MQ_UNKNOWN_SMALL;
}

/* An announcement has the size of no message. */
static void take_message(const struct ofi_operation *found, uint64_t protocol, struct mq_operation *operation)
{
    operation->bytes = protocol & ANNOUNCED ? MQ_UNKNOWN_WIDE : found->bytes;
    operation->protocol = protocol & ANNOUNCED ? MQ_PROTOCOL_RENDEZVOUS : found->protocol;
    operation->transfer = found->transfer;
    if (protocol == SYNCHRONOUS)
        operation->mode = MQ_MODE_SYNCHRONOUS;
}

static void take_send(struct joining *joining, const struct ofi_operation *found)
{
    struct envelope envelope = envelope_in(&joining->layout, found->tag);
    struct mpich_entry *entry = holder_of(joining, found);
    if (!entry || !found->has_tag || (envelope.protocol & ~(uint64_t)PROGRAMS_OWN))
        return;
    envelope.source = source_of(joining, found);
    take_destination(joining, entry, envelope, found->address);
    take_message(found, envelope.protocol, &entry->operation);
    entry->order = found->order;
}

/* A send that waits for its receiver has posted a receive for the answer, which has the send's envelope. */
static void take_acknowledgement(struct joining *joining, const struct ofi_operation *found)
{
    enum { REQUEST = 72, ADDRESS = 104 };
    const struct mpich *mpich = joining->mpich;
    struct mpich_entry *entry = entry_of(joining, mpich_word(mpich, found->context, REQUEST), MQS_SENDS);
    if (!entry)
        return;
    struct mq_operation *operation = &entry->operation;
    struct envelope envelope = envelope_in(&joining->layout, found->tag);
    uint64_t address = found->address;
    if (address == OFI_NO_ADDRESS && mpich->series >= MPICH_4_3)
        address = mpich_word(mpich, found->context, ADDRESS);
    envelope.source = MQ_UNKNOWN_SMALL;
    take_destination(joining, entry, envelope, address);
    if (entry->order == INT64_MAX)
        entry->order = found->order;
    if (found->bytes) { /* The answer to an announcement says how to go on. */
        operation->protocol = MQ_PROTOCOL_RENDEZVOUS;
        return;
    }
    operation->mode = MQ_MODE_SYNCHRONOUS;
    if (operation->transfer == MQ_UNKNOWN_WIDE && found->is_last_alike)
        operation->transfer = ofi_transfer_of_envelope(operation->world_peer, envelope.tag);
}

static void add_message(struct joining *joining, const struct ofi_operation *found)
{
    struct envelope envelope = envelope_in(&joining->layout, found->tag);
    struct mpich_entry entry = MPICH_BLANK_ENTRY;
    struct mq_operation *operation = &entry.operation;
    if (envelope.protocol & ~(uint64_t)PROGRAMS_OWN)
        return;
    entry.queue = MQS_UNEXPECTED;
    entry.context = envelope.context;
    entry.order = found->order;
    operation->state = MQ_STATE_PENDING;
    operation->tag = envelope.tag;
    operation->world_peer = rank_at(joining, found->address);
    if (operation->world_peer == MQ_UNKNOWN_SMALL)
        operation->peer = source_of(joining, found);
    take_message(found, envelope.protocol, operation);
    if (envelope.protocol == SYNCHRONOUS && operation->transfer == MQ_UNKNOWN_WIDE)
        operation->transfer = ofi_transfer_of_envelope(joining->mpich->world_rank, envelope.tag);
    mpich_add_entry(joining->snapshot, &entry);
}

/* The widths are settings, of which only the tag's can be read. Every receive's mask shows their sum. */
static bool find_match_layout(const struct mpich *mpich, const struct ofi *ofi, struct match_layout *layout)
{
    const struct match_layout rank_beside = {31, 0, 20};
    const struct match_layout rank_within = {mpich->series >= MPICH_4_3 ? 19 : 20, 23, 16};
    *layout = mpich->tag_bits == rank_within.tag_bits ? rank_within : rank_beside;
    for (size_t i = 0; i < ofi->operation_count; i++) {
        const struct ofi_operation *found = &ofi->operations[i];
        if ((found->ignored && envelope_in(layout, found->ignored).protocol != PROGRAMS_OWN) ||
            (found->has_data && layout->source_bits))
            return false;
    }
    return mpich->tag_bits >= layout->tag_bits - 1;
}

static bool is_endpoint_pointer(const struct mpich *mpich, uint64_t address)
{
    return ofi_is_endpoint(mpich->reader, mpich_word(mpich, address, 0));
}

/* Returns whether the provider's queues were read. */
static bool join_provider(struct mpich *mpich, struct mpich_snapshot *snapshot)
{
    static const struct mpich_variable endpoint = {"ofi-endpoint", NULL, is_endpoint_pointer, true};
    struct joining joining = {mpich, snapshot, .address = OFI_NO_ADDRESS};
    struct ofi *ofi = &snapshot->ofi;
    uint64_t pointer = mpich->phase == MQ_PHASE_RUNNING ? mpich_find_variable(mpich, &endpoint) : 0;
    if (pointer)
        ofi_read(ofi, mpich->reader, mpich_word(mpich, pointer, 0),
                 snapshot->has_foreign_peers ? OFI_MAX_ADDRESSES : (uint64_t)mpich->world_size);
    if (!ofi->has_receives || !find_match_layout(mpich, ofi, &joining.layout)) {
        ofi_release(ofi);
        return false;
    }
    /* The sends come first, so an acknowledgement finds what its send has given. */
    for (size_t i = 0; i < ofi->operation_count; i++) {
        const struct ofi_operation *found = &ofi->operations[i];
        if (found->queue == MQS_SENDS)
            take_send(&joining, found);
        else if (found->queue == MQS_UNEXPECTED)
            add_message(&joining, found);
        else if (envelope_in(&joining.layout, found->tag).protocol == ACKNOWLEDGEMENT)
            take_acknowledgement(&joining, found);
        else
            take_receive(&joining, found);
    }
    for (size_t i = 0; i < ofi->connection_count; i++)
        ofi->connections[i].world_rank = rank_at(&joining, ofi->connections[i].address);
    return true;
}

/* A receive keeps neither its source nor its tag. */
static bool read_receive(struct mpich *mpich, struct mpich_entry *entry)
{
    enum { BUFFER = 88, COUNT = 96, DATATYPE = 104, CONTEXT = 112, OLD_CONTEXT = 68, OLD_DATATYPE = 72 };
    uint64_t device = entry->object + (uint64_t)mpich->request.device;
    if (mpich->series <= MPICH_4_2) {
        entry->context = mpich_int(mpich, device, OLD_CONTEXT);
        return mpich_set_datatype(mpich, &entry->operation, (uint32_t)mpich_int(mpich, device, OLD_DATATYPE));
    }
    entry->context = (int32_t)mq_read_unsigned(mpich->reader, device + CONTEXT, mpich->comm.context_size);
    return mpich_set_data(mpich, &entry->operation, mpich_word(mpich, device, BUFFER),
                          mpich_word(mpich, device, COUNT), (uint32_t)mpich_int(mpich, device, DATATYPE));
}

/* A receive that the provider's queues do not show may have been matched. */
static void note_unfound(struct mpich_snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->request_count; i++) {
        const struct mpich_entry *entry = &snapshot->entries[i];
        if (!entry->is_in_netmod || entry->is_found)
            continue;
        struct mpich_entry *twin = entry->twin ? mpich_entry_of(snapshot, entry->twin) : NULL;
        if (twin && twin->operation.state == MQ_STATE_PENDING)
            twin->operation.state = MQ_UNKNOWN;
        if (!entry->twin && entry->queue == MQS_RECEIVES && !entry->is_hidden)
            snapshot->has_bare_receives = true;
    }
}

void mpich_read_ofi(struct mpich *mpich, struct mpich_snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->request_count; i++) {
        struct mpich_entry *entry = &snapshot->entries[i];
        if (!entry->is_in_netmod)
            continue;
        entry->order = INT64_MAX;
        if (entry->queue == MQS_RECEIVES && !entry->twin && (!entry->comm || !read_receive(mpich, entry))) {
            entry->is_hidden = true;
            mpich_mark(snapshot, MQS_RECEIVES, IN_LIBFABRIC("receives from other nodes"));
        }
    }
    /* With several virtual interfaces or cards, each has an endpoint, and only the first is read. */
    if (!join_provider(mpich, snapshot) || snapshot->ofi.has_siblings)
        mpich_mark(snapshot, MQS_UNEXPECTED, IN_LIBFABRIC("messages from other nodes"));
    mpich_mark(snapshot, MQS_UNEXPECTED, snapshot->ofi.incomplete[MQS_UNEXPECTED]);
    mpich_mark(snapshot, MQS_SENDS, snapshot->ofi.incomplete[MQS_SENDS]);
    mpich_mark(snapshot, MQS_SENDS, snapshot->ofi.untaken_sends);
    for (size_t i = 0; i < snapshot->request_count; i++) {
        struct mpich_entry *entry = &snapshot->entries[i];
        if (entry->is_in_netmod && entry->queue == MQS_SENDS && !entry->comm) {
            entry->is_hidden = true;
            mpich_mark(snapshot, MQS_SENDS, IN_LIBFABRIC("sends to other nodes"));
        }
    }
    mpich_merge_receives(snapshot);
    note_unfound(snapshot);
}

/* Nothing counts what a rank sends to itself, so there is only a digest of the arrivals. */
static void put_transit(struct mpich *mpich, const struct mpich_snapshot *snapshot)
{
    const uint64_t exact_in_json = ((uint64_t)1 << 48) - 1;
    const struct ofi *ofi = &snapshot->ofi;
    struct mq_facts *facts = &mpich->provider->facts;
    struct mpich_inbox own;
    if (!ofi->has_transit || ofi->has_siblings || snapshot->has_foreign_peers ||
        !mpich_read_own_inbox(mpich, snapshot, &own))
        return;
    mq_put_object(facts, MQ_FIELD(process, transit));
    mq_put_unsigned(facts, MQ_FIELD(transit, unsent), ofi->unsent + own.unsent);
    mq_put_unsigned(facts, MQ_FIELD(transit, unread), ofi->unread + own.unread);
    mq_put_unsigned(facts, MQ_FIELD(transit, digest), (ofi->progress + own.digest) & exact_in_json);
    mq_put_end(facts);
}

bool mpich_put_ofi_facts(struct mpich *mpich, const struct mpich_snapshot *snapshot)
{
    ofi_put_process(&snapshot->ofi, mpich->phase != MQ_PHASE_RUNNING, &mpich->provider->facts);
    put_transit(mpich, snapshot);
    return snapshot->ofi.has_receives;
}
