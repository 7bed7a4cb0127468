#include "communicators.h"
#include "groups.h"
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint64_t peer_group(const struct communicator *comm)
{
    return comm->remote_group ? comm->remote_group : comm->group;
}

bool tracker_put_communicator(const struct tracker *tracker, const struct communicator *comm)
{
    struct mq_facts *facts = tracker->facts;
    int32_t size = tracker_group_size(tracker, comm->group);
    mq_put_text(facts, MQ_FIELD(communicator, name), comm->name);
    mq_put_number(facts, MQ_FIELD(communicator, id), (int64_t)comm->id);
    if (comm->space == MQT_WINDOW || comm->space == MQT_FILE)
        mq_put_choice(facts, MQ_FIELD(communicator, kind),
                      comm->space == MQT_WINDOW ? MQ_KIND_WINDOW : MQ_KIND_FILE);
    /* Once the MPI has let go of it, the handle may be another's. */
    if (!comm->freed || comm->operations)
        mq_put_unsigned(facts, MQ_FIELD(communicator, handle), comm->handle);
    if (comm->context) {
        char text[sizeof "0123456789abcdef"];
        (void)snprintf(text, sizeof text, "%" PRIx64, comm->context);
        mq_put_text(facts, MQ_FIELD(communicator, context), text);
    }
    mq_put_site(facts, MQ_FIELD(communicator, site), comm->site);
    mq_put_flag(facts, MQ_FIELD(communicator, freed), comm->freed);
    mq_put_flag(facts, MQ_FIELD(communicator, inter), comm->remote_group);
    if (comm->rank < 0 || comm->rank >= size)
        return false;
    mq_put_number(facts, MQ_FIELD(communicator, rank), comm->rank);
    mq_put_number(facts, MQ_FIELD(communicator, size), size);
    return tracker_put_group(tracker, MQ_FIELD(communicator, group), comm->group) &&
           (!comm->remote_group ||
            tracker_put_group(tracker, MQ_FIELD(communicator, remote_group), comm->remote_group));
}

/* From a ring of `length`, to which `written` have been written. */
static bool put_envelopes(const struct tracker *tracker, uint64_t ring, uint64_t length, uint64_t written)
{
    struct mq_facts *facts = tracker->facts;
    for (uint64_t i = written > length ? written - length : 0; i < written; i++) {
        struct envelope envelope;
        if (!LOAD(tracker, envelope, ring, i % length, &envelope))
            return false;
        if (envelope.tag < 0)
            continue;
        mq_put_item_object(facts);
        mq_put_number(facts, MQ_FIELD(envelope, tag), envelope.tag);
        if (envelope.bytes >= 0)
            mq_put_number(facts, MQ_FIELD(envelope, bytes), envelope.bytes);
        mq_put_site(facts, MQ_FIELD(envelope, site), envelope.site);
        mq_put_end(facts);
    }
    return true;
}

bool tracker_put_null_sends(const struct tracker *tracker, const struct communicator *comm)
{
    size_t first = tracker->facts->count;
    mq_put_list(tracker->facts, MQ_FIELD(communicator, null_sends));
    bool sound = put_envelopes(tracker, comm->null_sends, MQT_NULL_SENDS, comm->null_count);
    mq_put_end(tracker->facts);
    if (!sound || !comm->null_count)
        tracker->facts->count = first;
    return sound;
}

static bool put_match(const struct tracker *tracker, const struct communicator *comm, uint64_t number)
{
    struct mq_facts *facts = tracker->facts;
    struct match match;
    if (!LOAD(tracker, match, comm->matches, number % MQT_WILDCARD_MATCHES, &match) || match.tag < 0)
        return false;
    int32_t world = tracker_world_rank(tracker, peer_group(comm), match.peer);
    mq_put_item_object(facts);
    mq_put_number(facts, MQ_FIELD(envelope, tag), match.tag);
    if (world >= 0)
        mq_put_number(facts, MQ_FIELD(envelope, world_peer), world);
    mq_put_site(facts, MQ_FIELD(envelope, site), match.site);
    mq_put_end(facts);
    return true;
}

bool tracker_put_wildcard_matches(const struct tracker *tracker, const struct communicator *comm)
{
    size_t first = tracker->facts->count;
    uint64_t count = comm->match_count;
    bool sound = true;
    mq_put_list(tracker->facts, MQ_FIELD(communicator, wildcard_matches));
    for (uint64_t i = count > MQT_WILDCARD_MATCHES ? count - MQT_WILDCARD_MATCHES : 0; sound && i < count;
         i++)
        sound = put_match(tracker, comm, i);
    mq_put_end(tracker->facts);
    if (!sound || !count)
        tracker->facts->count = first;
    return sound;
}

static bool put_amounts(const struct tracker *tracker, mq_list_field field, const struct counts *counts,
                        int32_t size)
{
    mq_put_list(tracker->facts, field);
    for (int32_t rank = 0; rank < size; rank++) {
        struct amount amount = {rank >= counts->first && rank < counts->end ? counts->bytes : 0};
        if ((counts->amounts && !LOAD(tracker, amount, counts->amounts, rank, &amount)) || amount.bytes < 0)
            return false;
        mq_put_item_number(tracker->facts, amount.bytes);
    }
    mq_put_end(tracker->facts);
    return true;
}

bool tracker_put_counts(const struct tracker *tracker, const struct communicator *comm, int32_t *allowance)
{
    /* A rank notes the counts just before it numbers their collective. */
    if (!comm->counted || comm->counted > comm->collective_count)
        return true;
    int32_t size = tracker_group_size(tracker, peer_group(comm));
    if (size < 0 || size > MQT_MOST_COUNTED_RANKS)
        return false;
    if (size > *allowance)
        return true;
    *allowance -= size;
    size_t first = tracker->facts->count;
    struct counts sent, received;
    mq_put_object(tracker->facts, MQ_FIELD(communicator, counts));
    mq_put_unsigned(tracker->facts, MQ_FIELD(counts, sequence), comm->counted);
    bool sound = LOAD(tracker, counts, comm->counts, 0, &sent) &&
                 LOAD(tracker, counts, comm->counts, 1, &received) &&
                 put_amounts(tracker, MQ_FIELD(counts, sent), &sent, size) &&
                 put_amounts(tracker, MQ_FIELD(counts, received), &received, size);
    mq_put_end(tracker->facts);
    if (!sound)
        tracker->facts->count = first;
    return sound;
}

static bool put_peer(const struct tracker *tracker, const struct peer *peer)
{
    struct mq_facts *facts = tracker->facts;
    mq_put_item_object(facts);
    mq_put_number(facts, MQ_FIELD(traffic, peer), peer->rank);
    mq_put_unsigned(facts, MQ_FIELD(traffic, sent), peer->sent);
    mq_put_unsigned(facts, MQ_FIELD(traffic, received), peer->received);
    mq_put_unsigned(facts, MQ_FIELD(traffic, sent_digest), peer->sent_digest);
    mq_put_unsigned(facts, MQ_FIELD(traffic, received_digest), peer->received_digest);
    if (peer->sent) {
        mq_put_number(facts, MQ_FIELD(traffic, lowest_tag), peer->lowest_tag);
        mq_put_number(facts, MQ_FIELD(traffic, highest_tag), peer->highest_tag);
    }
    mq_put_list(facts, MQ_FIELD(traffic, recent));
    if (!put_envelopes(tracker, peer->recent, tracker->process.recent_length, peer->written))
        return false;
    mq_put_end(facts);
    mq_put_end(facts);
    return !facts->full;
}

static int by_rank(const void *left, const void *right)
{
    const struct peer *a = left, *b = right;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

bool tracker_put_traffic(const struct tracker *tracker, const struct communicator *comm)
{
    enum { MOST_PEERS = 1 << 20 };
    int32_t size = tracker_group_size(tracker, peer_group(comm));
    size_t first = tracker->facts->count, count = 0, capacity = 0;
    struct peer *peers = NULL;
    bool sound = size >= 0;
    for (uint64_t address = comm->peers; sound && address;) {
        struct peer *more =
            mq_grow(peers, count, &capacity, sizeof *peers, size < MOST_PEERS ? (size_t)size : MOST_PEERS);
        peers = more ? more : peers;
        sound = more && LOAD(tracker, peer, address, 0, &peers[count]);
        address = sound ? peers[count++].next : 0;
    }
    if (count)
        qsort(peers, count, sizeof *peers, by_rank);
    mq_put_list(tracker->facts, MQ_FIELD(communicator, traffic));
    for (size_t i = 0; sound && i < count; i++)
        sound = peers[i].rank > (i ? peers[i - 1].rank : -1) && peers[i].rank < size &&
                peers[i].sent <= peers[i].written &&
                ((!peers[i].sent && !peers[i].received) || put_peer(tracker, &peers[i]));
    mq_put_end(tracker->facts);
    if (!sound)
        tracker->facts->count = first;
    free(peers);
    return sound;
}

/* `active` is its operation, if it still has one. */
static bool put_collective(const struct tracker *tracker, const struct collective *collective,
                           const struct operation *active)
{
    struct mq_facts *facts = tracker->facts;
    mqt_name name;
    if (!tracker_name(tracker, collective->function, name))
        return false;
    /* A large-count form matches the plain one on another rank. */
    size_t length = strlen(name);
    if (length > 2 && strcmp(name + length - 2, "_c") == 0)
        name[length - 2] = '\0';
    mq_put_item_object(facts);
    mq_put_text(facts, MQ_FIELD(collective, function), name);
    mq_put_unsigned(facts, MQ_FIELD(collective, sequence), collective->sequence);
    if (collective->root >= 0)
        mq_put_number(facts, MQ_FIELD(collective, root), collective->root);
    if (tracker_name(tracker, collective->reduction, name))
        mq_put_text(facts, MQ_FIELD(collective, operation), name);
    if (collective->bytes >= 0)
        mq_put_number(facts, MQ_FIELD(collective, bytes), collective->bytes);
    if (active) {
        mq_put_flag(facts, MQ_FIELD(collective, active), true);
        mq_put_flag(facts, MQ_FIELD(collective, waited_on), tracker_is_awaited(tracker->snapshot, active));
        if (active->request)
            mq_put_unsigned(facts, MQ_FIELD(collective, request), active->request);
    }
    mq_put_site(facts, MQ_FIELD(collective, site), collective->site);
    mq_put_end(facts);
    return !facts->full;
}

/* Puts the history after `*done` up to `last`, as far back as it goes. */
static bool put_history(const struct tracker *tracker, const struct communicator *comm, uint64_t *done,
                        uint64_t last)
{
    uint64_t length = tracker->process.history_length;
    if (comm->collective_count > length && *done < comm->collective_count - length)
        *done = comm->collective_count - length;
    for (; *done < last; ++*done) {
        struct collective past;
        if (!LOAD(tracker, collective, comm->history, (*done + 1) % length, &past))
            return false;
        /* Otherwise a call that was refused has written over it. */
        if (past.sequence == *done + 1 && !put_collective(tracker, &past, NULL))
            return false;
    }
    return true;
}

bool tracker_put_collectives(const struct tracker *tracker, const struct seen_communicator *seen)
{
    const struct communicator *comm = &seen->comm;
    size_t first = tracker->facts->count;
    uint64_t done = 0;
    bool sound = true;
    mq_put_unsigned(tracker->facts, MQ_FIELD(communicator, collective_count), comm->collective_count);
    mq_put_list(tracker->facts, MQ_FIELD(communicator, collectives));
    for (size_t i = seen->first; sound && i < seen->end; i++) {
        const struct operation *active = &tracker->snapshot->operations[i];
        if (active->kind != MQT_COLLECTIVE || active->state != MQT_PENDING)
            continue;
        struct collective collective = {active->sequence, active->function, active->reduction,
                                        active->peer,     active->count,    active->site};
        sound = active->sequence && active->sequence <= comm->collective_count &&
                put_history(tracker, comm, &done, active->sequence - 1) &&
                put_collective(tracker, &collective, active);
        done = done > active->sequence ? done : active->sequence;
    }
    sound = sound && put_history(tracker, comm, &done, comm->collective_count);
    mq_put_end(tracker->facts);
    if (!sound)
        tracker->facts->count = first;
    return sound;
}

bool tracker_read_envelope(const struct tracker *tracker, const struct communicator *comm, int32_t peer,
                           int32_t tag, struct mq_operation *result)
{
    if (peer < MQT_ANY || tag < MQT_ANY || peer >= tracker_group_size(tracker, peer_group(comm)))
        return false;
    if (peer == MQT_ANY) {
        result->peer = result->world_peer = MQ_ANY;
    } else {
        int32_t world = tracker_world_rank(tracker, peer_group(comm), peer);
        result->peer = peer;
        if (world >= 0)
            result->world_peer = world;
    }
    result->tag = tag == MQT_ANY ? MQ_ANY : tag;
    return true;
}

bool tracker_read_operation(const struct tracker *tracker, const struct communicator *comm,
                            const struct operation *operation, struct mq_operation *result)
{
    static const uint8_t states[] = {MQ_STATE_INACTIVE, MQ_STATE_PENDING, MQ_STATE_MATCHED, MQ_STATE_COMPLETE,
                                     MQ_STATE_CANCELLED};
    static const uint8_t modes[] = {MQ_MODE_STANDARD, MQ_MODE_SYNCHRONOUS, MQ_MODE_BUFFERED, MQ_MODE_READY};
    int64_t bytes = 0;
    if (operation->state > MQT_CANCELLED || operation->mode > MQT_READY ||
        !tracker_read_envelope(tracker, comm, operation->peer, operation->tag, result))
        return false;
    if (operation->count >= 0)
        result->count = operation->count;
    if (operation->datatype_size >= 0)
        result->datatype_size = operation->datatype_size;
    if (!operation->count || (operation->count > 0 && operation->datatype_size >= 0 &&
                              !__builtin_mul_overflow(operation->count, operation->datatype_size, &bytes)))
        result->bytes = bytes;
    result->datatype = mq_name(tracker->provider, operation->datatype);
    result->buffer = operation->buffer;
    if (operation->request)
        result->request = operation->request;
    if (!operation->doubtful)
        result->state = states[operation->state];
    if (operation->persistent)
        result->persistent = true;
    if (operation->kind == MQT_SEND)
        result->mode = modes[operation->mode];
    if (operation->state == MQT_PENDING)
        result->sequence = operation->sequence;
    result->waited_on = tracker_is_awaited(tracker->snapshot, operation);
    result->site = operation->site;
    return true;
}
