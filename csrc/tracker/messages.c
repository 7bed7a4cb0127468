#include "messages.h"
#include "calls.h"
#include "communicators.h"
#include "handles.h"
#include <string.h>

static struct mqt_table matched; /* By MPI_Message. */

static inline void set_data(struct mqt_operation *operation, mqt_word buffer, int64_t count,
                            const struct mqt_handle *type)
{
    static const struct mqt_handle unknown = {.size = MQT_NONE};
    type = type ? type : &unknown;
    operation->buffer = buffer;
    operation->count = count;
    operation->datatype_size = type->size;
    memcpy(operation->datatype, type->name, sizeof type->name);
}

static inline bool is_valid(const struct mqt_communicator *comm, bool wildcards, int peer, int tag)
{
    return comm && ((peer >= 0 && peer < comm->peer_count) || (wildcards && peer == mqt_abi.any_source)) &&
           (tag >= 0 || (wildcards && tag == MQT_ANY_TAG));
}

static inline void post(struct mqt_call *call, enum mqt_kind kind, enum mqt_form form, enum mqt_mode mode,
                        const struct mqt_message *message)
{
    if (message->peer == mqt_abi.proc_null)
        return;
    const struct mqt_handle *type = mqt_look_up(MQT_DATATYPE, message->type);
    struct mqt_communicator *comm = mqt_find(MQT_COMM, message->comm);
    bool valid = is_valid(comm, kind == MQT_RECEIVE, message->peer, message->tag) && message->count >= 0;
    struct mqt_operation *operation = valid ? mqt_new_operation(comm, call->site) : NULL;
    if (MQT_RARELY(!operation)) {
        mqt_estrange(call);
        return;
    }
    set_data(operation, message->buffer, message->count, type);
    operation->peer = message->peer < 0 ? MQT_ANY : message->peer;
    operation->tag = message->tag;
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

void mqt_send(struct mqt_call *call, enum mqt_form form, enum mqt_mode mode,
              const struct mqt_message *message)
{
    mqt_lock();
    post(call, MQT_SEND, form, mode, message);
    mqt_unlock();
}

void mqt_receive(struct mqt_call *call, enum mqt_form form, const struct mqt_message *message)
{
    mqt_lock();
    post(call, MQT_RECEIVE, form, MQT_STANDARD, message);
    mqt_unlock();
}

void mqt_exchange(struct mqt_call *call, enum mqt_form form, const struct mqt_message *out,
                  const struct mqt_message *in)
{
    mqt_lock();
    post(call, MQT_SEND, form, MQT_STANDARD, out);
    post(call, MQT_RECEIVE, form, MQT_STANDARD, in);
    if (call->operation && call->operation->kind == MQT_RECEIVE)
        call->operation->paired = form == MQT_IMMEDIATE;
    mqt_unlock();
}

/* A probe is kept in its call, so that a loop of them changes nothing that a reader could find half done. */
void mqt_probe(struct mqt_call *call, bool polling, int source, int tag, mqt_word handle)
{
    call->polling = polling;
    if (source == mqt_abi.proc_null)
        return;
    mqt_lock();
    const struct mqt_communicator *comm = mqt_find(MQT_COMM, handle);
    if (is_valid(comm, true, source, tag))
        call->probed = comm->id + 1;
    else
        mqt_estrange(call);
    mqt_unlock();
    call->peer = source < 0 ? MQT_ANY : source;
    call->tag = tag;
}

void mqt_probed(struct mqt_call *call, int result, mqt_word handle, mqt_word flag, mqt_word message,
                mqt_word status)
{
    call->failed = result == 0 && flag && !mqt_int_at(flag, 0);
    if (result != 0 || call->failed || !message || !call->probed)
        return;
    mqt_lock();
    struct mqt_communicator *comm = mqt_find(MQT_COMM, handle);
    struct mqt_operation *operation = comm ? mqt_new_operation(comm, call->site) : NULL;
    if (operation) {
        operation->peer = mqt_int_at(status, mqt_abi.source_index);
        operation->tag = mqt_int_at(status, mqt_abi.tag_index);
        mqt_begin(comm);
        mqt_count_received(comm, operation->peer, operation->tag);
        operation->kind = MQT_MESSAGE;
        mqt_end(comm);
        mqt_put(&matched, mqt_handle_at(message, 0), operation);
    }
    mqt_unlock();
}

void mqt_receive_matched(struct mqt_call *call, enum mqt_form form, mqt_word buffer, int64_t count,
                         mqt_word handle, mqt_word message)
{
    if (!message)
        return;
    mqt_lock();
    const struct mqt_handle *type = mqt_look_up(MQT_DATATYPE, handle);
    struct mqt_operation *operation = call->operation = mqt_get(&matched, mqt_handle_at(message, 0));
    if (operation) {
        mqt_remove(&matched, mqt_handle_at(message, 0), operation);
        set_data(operation, buffer, count, type);
        operation->site = call->site;
        operation->state = MQT_MATCHED;
        if (form == MQT_BLOCKING)
            mqt_await(call, operation);
        MQT_PUBLISH(operation->kind, MQT_RECEIVE);
    }
    /* MPI_MESSAGE_NO_PROC, or a message on a communicator that is not known. */
    call->untracked = !operation;
    mqt_unlock();
}
