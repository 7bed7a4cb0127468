/* Sends, receives and probes, up to the point where they enter the MPI. Each takes the lock.
 * What they start is left in `call->operation`, for `mqt_finish` or `mqt_issue`. */
#ifndef MPIQUEUES_TRACKER_MESSAGES_H
#define MPIQUEUES_TRACKER_MESSAGES_H

#include "calls.h"
#include "handles.h"
#include "operations.h"
#include <string.h>

/* The arguments that describe one message, in MPI's order. */
struct mqt_message {
    mqt_word buffer;
    int64_t count;
    mqt_word type;
    int peer, tag;
    mqt_word comm;
};

void mqt_exchange(struct mqt_call *call, enum mqt_form form, const struct mqt_message *out,
                  const struct mqt_message *in);

/* After a matched probe. `flag` is 0 for a blocking one. */
void mqt_probed(struct mqt_call *call, int result, mqt_word comm, mqt_word flag, mqt_word message,
                mqt_word status);
void mqt_receive_matched(struct mqt_call *call, enum mqt_form form, mqt_word buffer, int64_t count,
                         mqt_word type, mqt_word message);

/* Under the lock. */
void mqt_note_null_send(mqt_word comm, int tag, int64_t count, mqt_word type, uint64_t site);

/* The status to pass on: the call's own if the program ignores it. */
MQT_INLINE mqt_word mqt_real_status(struct mqt_call *call, mqt_word status)
{
    return status == mqt_abi.status_ignore ? (mqt_word)call->status : status;
}

/* The same, but only if the call's receive has a wildcard. */
MQT_INLINE mqt_word mqt_receive_status(struct mqt_call *call, mqt_word status)
{
    return call->operation && mqt_needs_status(call->operation) ? mqt_real_status(call, status) : status;
}

MQT_INLINE void mqt_set_data(struct mqt_operation *operation, mqt_word buffer, int64_t count,
                             const struct mqt_handle *type)
{
    static const struct mqt_handle unknown = {.size = MQT_NONE, .serial = UINT64_MAX};
    type = MQT_RARELY(!type) ? &unknown : type;
    operation->buffer = buffer;
    operation->count = count;
    /* A record is mostly used again for the same datatype. */
    if (MQT_RARELY(operation->datatype_serial != type->serial)) {
        operation->datatype_serial = type->serial;
        operation->datatype_size = type->size;
        memcpy(operation->datatype, type->name, sizeof type->name);
    }
    if (MQT_RARELY(mqt_checking))
        mqt_check_data(operation, type->contents);
}

MQT_INLINE bool mqt_is_valid(const struct mqt_communicator *comm, bool wildcards, int peer, int tag)
{
    return comm && ((peer >= 0 && peer < comm->peer_count) || (wildcards && peer == mqt_abi.any_source)) &&
           (tag >= 0 || (wildcards && tag == mqt_abi.any_tag));
}

MQT_INLINE void mqt_post(struct mqt_call *call, enum mqt_kind kind, enum mqt_form form, enum mqt_mode mode,
                         const struct mqt_message *message)
{
    if (MQT_RARELY(message->peer == mqt_abi.proc_null)) {
        if (kind == MQT_SEND && form != MQT_PERSISTENT)
            mqt_note_null_send(message->comm, message->tag, message->count, message->type, call->site);
        return;
    }
    const struct mqt_handle *type = mqt_look_up(MQT_DATATYPE, message->type);
    struct mqt_communicator *comm = mqt_find(MQT_COMM, message->comm);
    bool valid = mqt_is_valid(comm, kind == MQT_RECEIVE, message->peer, message->tag) && message->count >= 0;
    struct mqt_operation *operation = valid ? mqt_new_operation(comm, call->site) : NULL;
    if (MQT_RARELY(!operation)) {
        mqt_estrange(call);
        return;
    }
    mqt_set_data(operation, message->buffer, message->count, type);
    operation->peer = kind == MQT_RECEIVE && message->peer < 0 ? MQT_ANY : message->peer;
    operation->tag = kind == MQT_RECEIVE && message->tag < 0 ? MQT_ANY : message->tag;
    operation->mode = mode;
    operation->persistent = form == MQT_PERSISTENT;
    operation->next = call->operation;
    call->operation = operation;
    if (form == MQT_BLOCKING)
        mqt_await(call, operation);
    if (form == MQT_PERSISTENT)
        MQT_PUBLISH(operation->kind, kind);
    else
        mqt_start(operation, kind);
}

static inline void mqt_send(struct mqt_call *call, enum mqt_form form, enum mqt_mode mode,
                            const struct mqt_message *message)
{
    mqt_lock();
    mqt_post(call, MQT_SEND, form, mode, message);
    mqt_unlock();
}

static inline void mqt_receive(struct mqt_call *call, enum mqt_form form, const struct mqt_message *message)
{
    mqt_lock();
    mqt_post(call, MQT_RECEIVE, form, MQT_STANDARD, message);
    mqt_unlock();
}

/* A probe is kept in its call, so that a loop of them changes nothing that a reader could find half done. */
static inline void mqt_probe(struct mqt_call *call, int source, int tag, mqt_word handle)
{
    if (source == mqt_abi.proc_null)
        return;
    mqt_lock();
    const struct mqt_communicator *comm = mqt_find(MQT_COMM, handle);
    if (mqt_is_valid(comm, true, source, tag))
        call->probed = comm->id + 1;
    else
        mqt_estrange(call);
    mqt_unlock();
    call->peer = source < 0 ? MQT_ANY : source;
    call->tag = tag < 0 ? MQT_ANY : tag;
}

#endif
