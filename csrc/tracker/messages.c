#include "messages.h"

static struct mqt_table matched; /* By MPI_Message. */

void mqt_note_null_send(mqt_word handle, int tag, int64_t count, mqt_word type, uint64_t site)
{
    int64_t bytes = mqt_size_of(count, type);
    struct mqt_communicator *comm = mqt_find(MQT_COMM, handle);
    if (comm && !comm->null_sends)
        comm->null_sends = mqt_address(mqt_allocate(MQT_NULL_SENDS, sizeof(struct mqt_envelope)));
    if (!comm || !comm->null_sends)
        return;
    struct mqt_envelope *ring = mqt_pointer(comm->null_sends);
    mqt_begin(comm);
    ring[comm->null_count++ % MQT_NULL_SENDS] = (struct mqt_envelope){tag, bytes, site};
    mqt_end(comm);
}

void mqt_exchange(struct mqt_call *call, enum mqt_form form, const struct mqt_message *out,
                  const struct mqt_message *in)
{
    mqt_lock();
    mqt_post(call, MQT_SEND, form, MQT_STANDARD, out);
    mqt_post(call, MQT_RECEIVE, form, MQT_STANDARD, in);
    if (call->operation && call->operation->kind == MQT_RECEIVE)
        call->operation->paired = form == MQT_IMMEDIATE;
    mqt_unlock();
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
        operation->peer = call->peer;
        operation->tag = call->tag;
        if (mqt_checking)
            mqt_check_start(operation, MQT_MESSAGE);
        mqt_begin(comm);
        mqt_count_status(operation, status);
        operation->peer = mqt_int_at(status, mqt_abi.source_index);
        operation->tag = mqt_int_at(status, mqt_abi.tag_index);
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
        mqt_set_data(operation, buffer, count, type);
        operation->site = call->site;
        operation->state = MQT_MATCHED;
        if (form == MQT_BLOCKING)
            mqt_await(call, operation);
        MQT_PUBLISH(operation->kind, MQT_RECEIVE);
        if (mqt_checking)
            mqt_check_matched_receive(operation);
    }
    /* MPI_MESSAGE_NO_PROC, or a message on a communicator that is not known. */
    call->untracked = !operation;
    mqt_unlock();
}
