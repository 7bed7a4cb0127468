#include "operations.h"
#include "abi.h"
#include "communicators.h"
#include "memory.h"

static struct mqt_operation *spare;

struct mqt_operation *mqt_new_operation(struct mqt_communicator *comm, uint64_t site)
{
    struct mqt_operation *operation = spare ? spare : mqt_extend(MQT_OPERATIONS, sizeof *operation);
    if (!operation)
        return NULL;
    spare = operation->next;
    operation->state = MQT_INACTIVE;
    operation->persistent = operation->doubtful = false;
    operation->communicator = mqt_address(comm);
    operation->request = operation->waiter = 0;
    operation->site = site;
    operation->cancelling = operation->claimed = operation->displaced = operation->paired = false;
    operation->next = NULL;
    if (comm) {
        operation->order = comm->order++;
        comm->operations++;
    }
    return operation;
}

void mqt_free_operation(struct mqt_operation *operation)
{
    struct mqt_communicator *comm = mqt_communicator_of(operation);
    MQT_PUBLISH(operation->kind, 0);
    operation->next = spare;
    spare = operation;
    if (comm && --comm->operations == 0 && comm->freed)
        mqt_collect(comm);
}

__attribute__((noinline)) static struct mqt_peer *add_peer(struct mqt_communicator *comm, int rank)
{
    struct mqt_peer *peer = mqt_allocate(1, sizeof *peer);
    if (!peer || !mqt_put(&comm->peer_table, (uint32_t)rank, peer))
        return NULL;
    *peer = (struct mqt_peer){
        .next = comm->peers, .rank = rank, .lowest_tag = INT32_MAX, .highest_tag = MQT_NONE};
    MQT_PUBLISH(comm->peers, mqt_address(peer));
    return peer;
}

static inline struct mqt_peer *peer_of(struct mqt_communicator *comm, int rank)
{
    struct mqt_peer *peer = mqt_get(&comm->peer_table, (uint32_t)rank);
    return peer ? peer : add_peer(comm, rank);
}

static inline void count_sent(struct mqt_communicator *comm, struct mqt_operation *send)
{
    struct mqt_peer *peer = send->destination = peer_of(comm, send->peer);
    if (MQT_RARELY(peer && !peer->recent))
        peer->recent = mqt_address(mqt_allocate(MQT_RECENT, sizeof(struct mqt_envelope)));
    if (MQT_RARELY(!peer || !peer->recent)) {
        send->destination = NULL;
        return;
    }
    int64_t bytes;
    if (send->datatype_size < 0 || __builtin_mul_overflow(send->count, send->datatype_size, &bytes))
        bytes = MQT_NONE;
    struct mqt_envelope *recent = mqt_pointer(peer->recent);
    send->envelope = peer->written++;
    recent[send->envelope % MQT_RECENT] = (struct mqt_envelope){send->tag, bytes, send->site};
    send->sequence = ++peer->sent;
    peer->sent_digest += mqt_mix((uint32_t)send->tag);
    if (send->tag < peer->lowest_tag)
        peer->lowest_tag = send->tag;
    if (send->tag > peer->highest_tag)
        peer->highest_tag = send->tag;
}

void mqt_count_received(struct mqt_communicator *comm, int source, int tag)
{
    struct mqt_peer *peer =
        source >= 0 && source < comm->peer_count && tag >= 0 ? peer_of(comm, source) : NULL;
    if (MQT_RARELY(!peer)) {
        comm->flaws |= MQT_MISCOUNTED;
        return;
    }
    peer->received++;
    peer->received_digest += mqt_mix((uint32_t)tag);
}

void mqt_start(struct mqt_operation *operation, enum mqt_kind kind)
{
    struct mqt_communicator *comm = mqt_communicator_of(operation);
    mqt_begin(comm);
    if (kind == MQT_SEND)
        count_sent(comm, operation);
    else
        operation->sequence = comm->posted++;
    operation->state = MQT_PENDING;
    MQT_PUBLISH(operation->kind, kind);
    mqt_end(comm);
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
    mqt_begin(comm);
    if (operation->kind == MQT_SEND)
        withdraw(operation);
    else if (operation->kind == MQT_RECEIVE)
        comm->posted -= comm->posted == operation->sequence + 1;
    else
        comm->collective_count -= comm->collective_count == operation->sequence;
    operation->state = MQT_INACTIVE;
    mqt_end(comm);
}

/* Returns the state that it ends in. */
__attribute__((noinline)) static enum mqt_state read_outcome(struct mqt_operation *operation, mqt_word status)
{
    struct mqt_communicator *comm = mqt_communicator_of(operation);
    if (!status || operation->paired) {
        comm->flaws |= MQT_MISCOUNTED;
    } else if (operation->cancelling && mqt_int_at(status, mqt_abi.cancelled_index) & 1) {
        if (operation->kind == MQT_SEND)
            withdraw(operation);
        return MQT_CANCELLED;
    } else if (operation->kind == MQT_RECEIVE) {
        mqt_count_received(comm, mqt_int_at(status, mqt_abi.source_index),
                           mqt_int_at(status, mqt_abi.tag_index));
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
        mqt_count_received(comm, operation->peer, operation->tag);
    operation->state = state;
    operation->doubtful = operation->cancelling = false;
    mqt_end(comm);
}
