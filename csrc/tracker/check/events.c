#include "events.h"
#include "../abi.h"
#include "../calls.h"
#include "../modules.h"
#include "../python_sites.h"
#include "../sites.h"
#include "buffers.h"
#include "history.h"
#include "leaks.h"
#include "streams.h"
#include "trace.h"
#include <string.h>

/* A program that never waits for its sends must not run out of requests for the check's sake. */
enum { MOST_STAND_INS = 4096 };

static int stand_in_count;

void mqt_check_data(struct mqt_operation *operation, struct mqt_datatype *type)
{
    operation->function = (uint16_t)mqt_self->inside->function;
    operation->contents = mqt_hold_datatype(type);
}

static uint32_t use_of(const struct mqt_operation *operation, enum mqt_kind kind)
{
    /* A receive takes as much as comes. */
    int64_t count = kind == MQT_RECEIVE && operation->count > 0 ? INT64_MAX : operation->count;
    return mqt_use_of(operation->function, operation->site, count, operation->contents);
}

static bool replaces(enum mqt_function function)
{
    return function == MQT_Sendrecv_replace || function == MQT_Sendrecv_replace_c ||
           function == MQT_Isendrecv_replace || function == MQT_Isendrecv_replace_c;
}

static bool exchanges(enum mqt_function function)
{
    return function == MQT_Sendrecv || function == MQT_Sendrecv_c || replaces(function);
}

static void lend(struct mqt_operation *operation, enum mqt_kind kind)
{
    struct mqt_borrower borrower = {
        operation->function, operation->site, kind == MQT_RECEIVE, !operation->waiter, 0, false};
    if (kind == MQT_RECEIVE || !replaces(operation->function))
        mqt_lend(&operation->loans, &borrower, operation->buffer, operation->count, operation->contents);
}

void mqt_check_start(struct mqt_operation *operation, enum mqt_kind kind)
{
    struct mqt_communicator *comm = mqt_communicator_of(operation);
    operation->starter = mqt_self;
    if (kind == MQT_COLLECTIVE && comm->collective_count - comm->journaled == MQT_HISTORY)
        mqt_journal_history(comm);
    if (kind == MQT_MESSAGE)
        operation->function = (uint16_t)mqt_self->inside->function;
    mqt_trace_start(operation, kind == MQT_MESSAGE ? MQT_RECEIVE : kind);
    /* MPI_Sendrecv waits for its send once it has posted its receive too. */
    if (kind == MQT_MESSAGE || (operation->waiter && !(kind == MQT_SEND && exchanges(operation->function))))
        for (struct mqt_operation *each = operation; each; each = each->next)
            mqt_trace_wait(each, mqt_self->inside);
    if (kind != MQT_SEND && kind != MQT_RECEIVE)
        return;
    mqt_transfers++;
    lend(operation, kind);
    if (kind != MQT_SEND)
        return;
    struct mqt_channel *channel = mqt_channel_of(comm, operation->peer, operation->tag);
    if (channel) {
        channel->sent++;
        channel->site = operation->site;
    }
    mqt_append_use(comm, operation->peer, operation->tag, MQT_OUT, use_of(operation, kind), operation);
}

void mqt_check_matched_receive(struct mqt_operation *receive)
{
    lend(receive, MQT_RECEIVE);
    mqt_append_use(mqt_communicator_of(receive), receive->peer, receive->tag, MQT_IN,
                   use_of(receive, MQT_RECEIVE), receive);
}

void mqt_check_received(struct mqt_operation *receive, int source, int tag)
{
    struct mqt_communicator *comm = mqt_communicator_of(receive);
    struct mqt_channel *channel = mqt_channel_of(comm, source, tag);
    if (channel)
        channel->received++;
    mqt_trace_match(receive, source, tag);
    if (receive->kind == MQT_RECEIVE) /* A matched probe has no datatype yet. */
        mqt_append_use(comm, source, tag, MQT_IN, use_of(receive, MQT_RECEIVE), receive);
}

void mqt_check_withdrawn(const struct mqt_operation *send)
{
    struct mqt_communicator *comm = mqt_communicator_of(send);
    struct mqt_channel *channel = mqt_channel_of(comm, send->peer, send->tag);
    if (channel)
        channel->sent--;
    comm->is_unordered = true;
}

void mqt_check_completed(struct mqt_operation *operation, const struct mqt_call *call)
{
    for (; operation; operation = operation->next) {
        mqt_end_loans(&operation->loans, call);
        if (operation->state != MQT_INACTIVE)
            mqt_trace_wait(operation, call);
    }
}

void mqt_check_lost(struct mqt_operation *operation)
{
    mqt_end_loans(&operation->loans, NULL);
}

void mqt_check_freed(struct mqt_operation *operation)
{
    mqt_check_lost(operation);
    mqt_drop_datatype(operation->contents);
    operation->contents = NULL;
    operation->event = 0;
    if (operation->persistent && operation->request)
        mqt_count_freed(operation->request);
}

/* The buffers are still on loan as the call begins. Whether it completes the request is not followed. */
void mqt_check_other_request(mqt_word handle, const struct mqt_call *call)
{
    mqt_end_tied_loans(handle, call);
}

/* It may have taken its place in the streams on some ranks, and not on others. */
void mqt_check_failed(const struct mqt_operation *operation)
{
    if (operation->kind == MQT_COLLECTIVE)
        mqt_communicator_of(operation)->is_unordered = true;
}

void mqt_check_probe(const struct mqt_call *call, int result, mqt_word flag, mqt_word status)
{
    if (result != 0 || (flag && !mqt_int_at(flag, 0)) || !call->probed || call->peer != MQT_ANY ||
        status == mqt_abi.status_ignore)
        return;
    mqt_lock();
    mqt_trace_probe(call, mqt_int_at(status, mqt_abi.source_index));
    mqt_unlock();
}

static int succeed(void)
{
    return 0;
}

/* As Open MPI's shared request. MPICH would otherwise give the envelope of some earlier message. */
static int describe_stand_in(void *extra, int *status)
{
    (void)extra;
    status[mqt_abi.source_index] = mqt_abi.proc_null;
    status[mqt_abi.tag_index] = mqt_abi.any_tag;
    return 0;
}

static int free_stand_in(void)
{
    __atomic_sub_fetch(&stand_in_count, 1, __ATOMIC_RELAXED);
    return 0;
}

/* A handle also seems to be shared if it was used again after a wait that the tracker did not see. Its send
 * may then still be under way, so the MPI has the last word. */
static bool is_complete(mqt_word handle)
{
    int flag = 0;
    return mqt_abi.Request_get_status(handle, &flag, mqt_abi.status_ignore) == 0 && flag;
}

/* Small sends share one handle, so a wait would not say which of their buffers it gives back. The stand-in is
 * a generalized request that is complete already, and so behaves as that handle does. */
bool mqt_single_out(const struct mqt_call *call, mqt_word request)
{
    const struct mqt_operation *send = call->operation;
    if (!mqt_abi.can_check_data || !send || send->kind != MQT_SEND || send->next ||
        __atomic_load_n(&stand_in_count, __ATOMIC_RELAXED) >= MOST_STAND_INS ||
        !is_complete(mqt_handle_at(request, 0)))
        return false;
    mqt_result *place = mqt_pointer(request), shared = {0};
    memcpy(&shared, place, mqt_abi.integer_handles ? sizeof shared.integer : sizeof shared.pointer);
    if (mqt_abi.Grequest_start((mqt_code)describe_stand_in, (mqt_code)free_stand_in, (mqt_code)succeed, NULL,
                               place) != 0)
        return false;
    __atomic_add_fetch(&stand_in_count, 1, __ATOMIC_RELAXED);
    mqt_abi.Grequest_complete(mqt_handle_at(request, 0));
    mqt_abi.Request_free(&shared);
    return true;
}

/* 0 for a call that the MPI makes for itself. */
static uintptr_t site_of(uintptr_t caller, uintptr_t frame)
{
    const struct mqt_module *module = mqt_self ? mqt_module_of(caller) : NULL;
    if (module && module->owner == MQT_USER)
        return module->has_python_sites ? mqt_python_site(mqt_self, caller) : caller;
    return module && module->owner == MQT_BINDING ? mqt_user_site(mqt_self, caller, frame) : 0;
}

void mqt_check_made(int result, mqt_word pointer, uint32_t function, uintptr_t caller, uintptr_t frame)
{
    if (result != 0 || !pointer)
        return;
    uintptr_t site = site_of(caller, frame);
    mqt_lock();
    mqt_count_made(mqt_handle_at(pointer, 0), function, site);
    mqt_unlock();
}

void mqt_check_free(mqt_word pointer)
{
    mqt_lock();
    if (pointer)
        mqt_count_freed(mqt_handle_at(pointer, 0));
    mqt_unlock();
}
