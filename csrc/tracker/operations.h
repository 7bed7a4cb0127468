/* An operation's life, and the counts of messages that follow from it. All of it is used under the lock. */
#ifndef MPIQUEUES_TRACKER_OPERATIONS_H
#define MPIQUEUES_TRACKER_OPERATIONS_H

#include "check/check.h"
#include "check/events.h"
#include "communicators.h"
#include "memory.h"

MQT_SHARED struct mqt_operation *mqt_spare_operations;

enum mqt_form { MQT_BLOCKING, MQT_IMMEDIATE, MQT_PERSISTENT };

struct mqt_peer *mqt_add_peer(struct mqt_communicator *comm, int rank);
/* `mqt_count_received` for the message that a status describes. `receive` asked for that message. */
void mqt_count_status(struct mqt_operation *receive, mqt_word status);
/* Takes back a start, or a collective, that came to nothing. */
void mqt_undo(struct mqt_operation *operation);
/* The MPI has reported it complete. `status` is 0 if there is none. It may be reported again. */
void mqt_complete(struct mqt_operation *operation, mqt_word status);

/* Whether only a status can say how it ended. */
MQT_INLINE bool mqt_needs_status(const struct mqt_operation *operation)
{
    return operation->cancelling ||
           (operation->kind == MQT_RECEIVE && (operation->peer == MQT_ANY || operation->tag == MQT_ANY));
}

/* Inactive, and unseen until the caller publishes its kind. Null if there is no memory. */
MQT_INLINE struct mqt_operation *mqt_new_operation(struct mqt_communicator *comm, uint64_t site)
{
    struct mqt_operation *operation =
        mqt_spare_operations ? mqt_spare_operations : mqt_extend(MQT_OPERATIONS, sizeof *operation);
    if (!operation)
        return NULL;
    mqt_spare_operations = operation->next;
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

MQT_INLINE void mqt_free_operation(struct mqt_operation *operation)
{
    struct mqt_communicator *comm = mqt_communicator_of(operation);
    MQT_PUBLISH(operation->kind, 0);
    if (MQT_RARELY(mqt_checking))
        mqt_check_freed(operation);
    operation->next = mqt_spare_operations;
    mqt_spare_operations = operation;
    if (!comm)
        return;
    comm->operations--;
    if (MQT_RARELY(comm->freed))
        mqt_collect(comm);
}

MQT_INLINE struct mqt_peer *mqt_peer_of(struct mqt_communicator *comm, int rank)
{
    struct mqt_peer *peer = mqt_recall(&comm->peer_table, (uint32_t)rank);
    return MQT_RARELY(!peer) ? mqt_add_peer(comm, rank) : peer;
}

MQT_INLINE void mqt_count_envelope(struct mqt_peer *peer, struct mqt_operation *send,
                                   struct mqt_envelope envelope)
{
    struct mqt_envelope *recent = mqt_pointer(peer->recent);
    uint64_t place = send->envelope = peer->written++;
    recent[place % MQT_RECENT] = envelope;
    send->sequence = ++peer->sent;
    peer->sent_digest += mqt_hash_of_tag(envelope.tag);
    if (MQT_RARELY(envelope.tag < peer->lowest_tag))
        peer->lowest_tag = envelope.tag;
    if (MQT_RARELY(envelope.tag > peer->highest_tag))
        peer->highest_tag = envelope.tag;
}

MQT_INLINE void mqt_count_sent(struct mqt_communicator *comm, struct mqt_operation *send)
{
    struct mqt_peer *peer = send->destination = mqt_peer_of(comm, send->peer);
    if (MQT_RARELY(peer && !peer->recent))
        peer->recent = mqt_address(mqt_allocate(MQT_RECENT, sizeof(struct mqt_envelope)));
    if (MQT_RARELY(!peer || !peer->recent)) {
        send->destination = NULL;
        return;
    }
    int64_t bytes;
    if (send->datatype_size < 0 || __builtin_mul_overflow(send->count, send->datatype_size, &bytes))
        bytes = MQT_NONE;
    mqt_count_envelope(peer, send, (struct mqt_envelope){send->tag, bytes, send->site});
}

/* Between `mqt_begin` and `mqt_end`. */
MQT_INLINE void mqt_count_received(struct mqt_operation *receive, int source, int tag)
{
    struct mqt_peer *peer = mqt_peer_of(mqt_communicator_of(receive), source);
    if (MQT_RARELY(!peer))
        return;
    peer->received++;
    peer->received_digest += mqt_hash_of_tag(tag);
    if (MQT_RARELY(mqt_checking))
        mqt_check_received(receive, source, tag);
}

/* Numbers and counts a send or a receive that is about to enter the MPI, and publishes it as `kind`. */
MQT_INLINE void mqt_start(struct mqt_operation *operation, enum mqt_kind kind)
{
    struct mqt_communicator *comm = mqt_communicator_of(operation);
    mqt_begin(comm);
    if (kind == MQT_SEND)
        mqt_count_sent(comm, operation);
    else
        operation->sequence = comm->posted++;
    operation->state = MQT_PENDING;
    MQT_PUBLISH(operation->kind, kind);
    mqt_end(comm);
    if (MQT_RARELY(mqt_checking))
        mqt_check_start(operation, kind);
}

/* Counts a pending receive's message, and frees it. */
MQT_INLINE void mqt_end_receive(struct mqt_operation *receive, int source, int tag)
{
    struct mqt_communicator *comm = mqt_communicator_of(receive);
    mqt_begin(comm);
    mqt_count_received(receive, source, tag);
    receive->kind = 0;
    mqt_end(comm);
    mqt_free_operation(receive);
}

/* Completes and frees the usual operation: a single one, whose outcome is known without a status.
 * For any other it does nothing, and returns false. */
MQT_INLINE bool mqt_end_simply(struct mqt_operation *operation)
{
    if (MQT_RARELY(operation->next || operation->persistent || operation->state != MQT_PENDING ||
                   mqt_needs_status(operation)))
        return false;
    if (operation->kind == MQT_RECEIVE)
        mqt_end_receive(operation, operation->peer, operation->tag);
    else
        mqt_free_operation(operation);
    return true;
}

#endif
