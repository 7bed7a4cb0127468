#include "operations.h"

struct mqt_operation *mqt_spare_operations;

struct mqt_peer *mqt_add_peer(struct mqt_communicator *comm, int rank)
{
    struct mqt_peer *peer = mqt_allocate(1, sizeof *peer);
    if (!peer || !mqt_put(&comm->peer_table, (uint32_t)rank, peer))
        return NULL;
    *peer = (struct mqt_peer){
        .next = comm->peers, .rank = rank, .lowest_tag = INT32_MAX, .highest_tag = MQT_NONE};
    MQT_PUBLISH(comm->peers, mqt_address(peer));
    return peer;
}

static void note_match(struct mqt_communicator *comm, struct mqt_match match)
{
    if (!comm->matches)
        comm->matches = mqt_address(mqt_allocate(MQT_WILDCARD_MATCHES, sizeof match));
    struct mqt_match *ring = mqt_pointer(comm->matches);
    if (ring)
        ring[comm->match_count++ % MQT_WILDCARD_MATCHES] = match;
}

void mqt_count_status(struct mqt_operation *receive, mqt_word status)
{
    struct mqt_communicator *comm = mqt_communicator_of(receive);
    int source = mqt_int_at(status, mqt_abi.source_index), tag = mqt_int_at(status, mqt_abi.tag_index);
    if (source < 0 || source >= comm->peer_count || tag < 0) {
        comm->flaws |= MQT_MISCOUNTED;
        return;
    }
    mqt_count_received(receive, source, tag);
    if (receive->peer == MQT_ANY)
        note_match(comm, (struct mqt_match){source, tag, receive->site});
}

static void renumber(void *record, void *context)
{
    struct mqt_operation *other = record;
    const struct mqt_operation *withdrawn = context;
    if (other->kind == MQT_SEND && other->state != MQT_INACTIVE &&
        other->destination == withdrawn->destination && other->sequence > withdrawn->sequence)
        other->sequence--;
}

static void withdraw(struct mqt_operation *send)
{
    struct mqt_peer *peer = send->destination;
    if (!peer)
        return;
    if (send->sequence != peer->sent)
        mqt_scan(MQT_OPERATIONS, sizeof *send, renumber, send);
    if (mqt_checking)
        mqt_check_withdrawn(send);
    peer->sent--;
    peer->sent_digest -= mqt_mix((uint32_t)send->tag);
    if (peer->written - send->envelope <= MQT_RECENT)
        ((struct mqt_envelope *)mqt_pointer(peer->recent))[send->envelope % MQT_RECENT].tag = MQT_NONE;
}

void mqt_undo(struct mqt_operation *operation)
{
    struct mqt_communicator *comm = mqt_communicator_of(operation);
    if (operation->state != MQT_PENDING)
        return;
    if (mqt_checking)
        mqt_check_lost(operation);
    mqt_begin(comm);
    if (operation->kind == MQT_SEND)
        withdraw(operation);
    else if (operation->kind == MQT_RECEIVE)
        comm->posted -= comm->posted == operation->sequence + 1;
    else
        comm->collective_count -= comm->collective_count == operation->sequence;
    if (comm->counted > comm->collective_count) /* The next collective will have its number. */
        comm->counted = 0;
    operation->state = MQT_INACTIVE;
    mqt_end(comm);
}

/* Returns the state that it ends in. */
static enum mqt_state read_outcome(struct mqt_operation *operation, mqt_word status)
{
    struct mqt_communicator *comm = mqt_communicator_of(operation);
    if (!status || operation->paired) {
        comm->flaws |= MQT_MISCOUNTED;
    } else if (operation->cancelling && mqt_int_at(status, mqt_abi.cancelled_index) & 1) {
        if (operation->kind == MQT_SEND)
            withdraw(operation);
        return MQT_CANCELLED;
    } else if (operation->kind == MQT_RECEIVE) {
        mqt_count_status(operation, status);
    }
    return MQT_COMPLETE;
}

void mqt_complete(struct mqt_operation *operation, mqt_word status)
{
    struct mqt_communicator *comm = mqt_communicator_of(operation);
    enum mqt_state state = MQT_COMPLETE;
    if (operation->state != MQT_PENDING && operation->state != MQT_MATCHED)
        return;
    mqt_begin(comm);
    if (operation->state == MQT_PENDING && mqt_needs_status(operation))
        state = read_outcome(operation, status);
    else if (operation->state == MQT_PENDING && operation->kind == MQT_RECEIVE)
        mqt_count_received(operation, operation->peer, operation->tag);
    operation->state = state;
    operation->doubtful = operation->cancelling = false;
    mqt_end(comm);
}
