/* A shorter way through MPI_Send and MPI_Recv, since the tracker's work there adds to a message's latency.
 *
 * A thread keeps a call and an operation for each of the two, already filled in for the communicator, the
 * datatype and the peer that it last used. The state goes through the same stages as on the ordinary way. */
#ifndef MPIQUEUES_TRACKER_SHORTCUTS_H
#define MPIQUEUES_TRACKER_SHORTCUTS_H

#include "lifecycle.h"
#include "messages.h"

MQT_INLINE struct mqt_shortcut *mqt_shortcut_of(struct mqt_thread *thread, enum mqt_kind kind)
{
    return &thread->shortcuts[kind == MQT_RECEIVE];
}

/* Gives an operation to each that has none. It takes the lock. */
void mqt_equip_shortcuts(struct mqt_thread *thread);

/* It takes a datatype and a peer that the ordinary way has met. Under the lock. */
MQT_INLINE bool mqt_fit_shortcut(struct mqt_shortcut *shortcut, enum mqt_kind kind,
                                 const struct mqt_message *message)
{
    const struct mqt_handle *type = mqt_recall(&mqt_handles, mqt_handle(message->type));
    struct mqt_communicator *comm = mqt_find(MQT_COMM, message->comm);
    struct mqt_peer *peer = comm ? mqt_recall(&comm->peer_table, (uint32_t)message->peer) : NULL;
    struct mqt_operation *operation = shortcut->call.operation;
    /* With such a size, the bytes of a message cannot overflow. */
    if (!type || type->kind != MQT_DATATYPE || (uint64_t)type->size > INT32_MAX || !peer || !operation ||
        (kind == MQT_SEND && (!peer->recent || mqt_synchronous)))
        return false;
    mqt_set_data(operation, message->buffer, message->count, type);
    operation->communicator = mqt_address(comm);
    operation->peer = shortcut->rank = message->peer;
    operation->destination = shortcut->peer = peer;
    shortcut->communicator = comm;
    shortcut->type = message->type;
    shortcut->comm = message->comm;
    shortcut->generation = mqt_generation;
    return true;
}

/* Whether the call can take it: an outermost one from the user's own code, with no wildcard. If so, the lock
 * is held until `mqt_begin_shortcut` ends. Nothing here makes a call, so the arguments stay in their
 * registers. */
MQT_INLINE bool mqt_find_shortcut(struct mqt_thread *thread, enum mqt_kind kind,
                                  const struct mqt_message *message, uintptr_t caller)
{
    if (MQT_RARELY(!thread || caller - thread->user_start >= thread->user_size ||
                   ((int)message->count | message->peer | message->tag) < 0 || !mqt_active || thread->inside))
        return false;
    struct mqt_shortcut *shortcut = mqt_shortcut_of(thread, kind);
    if (!mqt_try_lock())
        return false;
    if (!MQT_RARELY(shortcut->generation != mqt_generation || shortcut->type != message->type ||
                    shortcut->comm != message->comm || shortcut->rank != message->peer) ||
        mqt_fit_shortcut(shortcut, kind, message))
        return true;
    mqt_unlock();
    return false;
}

/* For a call that has failed, or was given up for lost. Returns `result`. */
int mqt_end_shortcut_slowly(struct mqt_call *call, uint64_t stamp, int result);

/* Returns the call's stamp. `floor` is as for `mqt_enter`. */
MQT_INLINE uint64_t mqt_begin_shortcut(struct mqt_thread *thread, enum mqt_kind kind,
                                       const struct mqt_message *message, uintptr_t site, uintptr_t floor)
{
    struct mqt_shortcut *shortcut = mqt_shortcut_of(thread, kind);
    struct mqt_operation *operation = shortcut->call.operation;
    struct mqt_communicator *comm = shortcut->communicator;
    uint64_t stamp = shortcut->call.stamp = operation->stamp = ++thread->stamp;
    shortcut->call.site = operation->site = site;
    shortcut->call.floor = floor;
    thread->inside = &shortcut->call;
    operation->buffer = message->buffer;
    operation->count = message->count;
    operation->tag = message->tag;
    operation->order = comm->order++;
    comm->operations++;
    mqt_begin(comm);
    if (kind == MQT_SEND)
        mqt_count_envelope(
            shortcut->peer, operation,
            (struct mqt_envelope){message->tag, message->count * operation->datatype_size, site});
    else
        operation->sequence = comm->posted++;
    MQT_PUBLISH(operation->kind, kind);
    mqt_end(comm);
    mqt_unlock();
    thread->progress++;
    MQT_PUBLISH(thread->call, mqt_address(&shortcut->call));
    return stamp;
}

MQT_INLINE int mqt_end_shortcut(struct mqt_thread *thread, enum mqt_kind kind, uint64_t stamp, int result)
{
    struct mqt_shortcut *shortcut = mqt_shortcut_of(thread, kind);
    struct mqt_communicator *comm = shortcut->communicator;
    if (MQT_RARELY(result != 0 || shortcut->call.stamp != stamp))
        return mqt_end_shortcut_slowly(&shortcut->call, stamp, result);
    struct mqt_operation *operation = shortcut->call.operation;
    MQT_PUBLISH(thread->call, 0);
    mqt_lock();
    if (kind == MQT_RECEIVE) {
        mqt_begin(comm);
        shortcut->peer->received++;
        shortcut->peer->received_digest += mqt_hash_of_tag(operation->tag);
    }
    MQT_PUBLISH(operation->kind, 0);
    if (kind == MQT_RECEIVE)
        mqt_end(comm);
    comm->operations--;
    if (MQT_RARELY(comm->freed))
        mqt_collect(comm);
    mqt_unlock();
    thread->inside = NULL;
    thread->progress++;
    thread->polls = 0;
    return 0;
}

#endif
