#include "requests.h"
#include "check/leaks.h"
#include "modules.h"

struct mqt_table mqt_requests;
mqt_word mqt_shared[MQT_MOST_SHARED];
int mqt_shared_count;

static void add_flaws(const struct mqt_operation *operation, unsigned flaws)
{
    if (operation->kind == MQT_SEND || operation->kind == MQT_RECEIVE)
        mqt_communicator_of(operation)->flaws |= flaws;
}

static void discard(struct mqt_operation *operation)
{
    if (operation->request)
        mqt_remove(&mqt_requests, operation->request, operation);
    for (struct mqt_operation *next; operation; operation = next) {
        next = operation->next;
        mqt_free_operation(operation);
    }
}

void mqt_complete_all(struct mqt_operation *operation, mqt_word status)
{
    for (; operation; operation = operation->next)
        mqt_complete(operation, status);
}

void mqt_retire(struct mqt_operation *operation)
{
    if (!operation->persistent) {
        discard(operation);
        return;
    }
    operation->state = MQT_INACTIVE;
    operation->claimed = operation->cancelling = false;
    operation->doubtful = false;
}

static bool may_have_received(const struct mqt_operation *operation)
{
    bool receives = false;
    for (; operation; operation = operation->next) {
        if (operation->datatype_size < 0)
            return false;
        receives |= operation->kind == MQT_RECEIVE;
    }
    return receives;
}

static void fail(struct mqt_operation *first, int result)
{
    bool rejected = mqt_rejected(result, may_have_received(first));
    for (struct mqt_operation *operation = first; operation; operation = operation->next) {
        if (mqt_checking)
            mqt_check_failed(operation);
        if (rejected)
            mqt_undo(operation);
        else if (operation->state == MQT_PENDING) /* Such as a truncation, which uses up a message. */
            add_flaws(operation, MQT_MISCOUNTED);
    }
}

void mqt_finish_slowly(struct mqt_call *call, int result, mqt_word status)
{
    struct mqt_operation *operation = call->operation;
    if (!operation)
        return;
    if (MQT_RARELY(result != 0))
        fail(operation, result);
    else
        mqt_complete_all(operation, status);
    discard(operation);
}

void mqt_resolve_clash(struct mqt_operation *old, bool both_sends)
{
    if (both_sends && mqt_shared_count < MQT_MOST_SHARED && !mqt_is_born_complete(old->request)) {
        mqt_shared[mqt_shared_count++] = old->request;
        if (mqt_checking) /* It has yet to be waited for, and where the program keeps it is not known. */
            mqt_note_instant_request(old->mode == MQT_BUFFERED ? MQT_Ibsend : MQT_Isend, old->site, 0);
    } else if (old->kind == MQT_RECEIVE) { /* It ended in a call that the tracker did not see. */
        add_flaws(old, MQT_MISCOUNTED);
    }
    discard(old);
}

static void bind(struct mqt_operation *operation, mqt_word handle)
{
    struct mqt_operation *old = mqt_get(&mqt_requests, handle);
    if (MQT_RARELY(old) && old->claimed)
        old->displaced = true;
    else if (MQT_RARELY(old))
        mqt_resolve_clash(old, old->kind == MQT_SEND && operation->kind == MQT_SEND && !old->persistent &&
                                   !operation->persistent);
    if (mqt_is_born_complete(handle)) {
        mqt_complete_all(operation, 0);
        discard(operation);
    } else if (!mqt_put(&mqt_requests, handle, operation)) {
        discard(operation);
    } else {
        for (; operation; operation = operation->next)
            operation->request = handle;
    }
}

void mqt_issue_slowly(struct mqt_call *call, int result, enum mqt_form form, mqt_word request)
{
    struct mqt_operation *operation = call->operation;
    if (MQT_RARELY(!operation) && result == 0 && !call->untracked) {
        /* Known, so that a wait for it does not seem to be for something that is not followed. */
        operation = mqt_new_operation(NULL, call->site);
        if (operation) {
            operation->persistent = form == MQT_PERSISTENT;
            operation->kind = MQT_NOTHING;
        }
    }
    if (operation && result == 0) {
        bind(operation, mqt_handle_at(request, 0));
    } else if (operation) {
        fail(operation, result);
        discard(operation);
    }
}

void mqt_issue_for_check(struct mqt_call *call, enum mqt_form form, mqt_word request)
{
    bool is_complete = form == MQT_IMMEDIATE && mqt_is_born_complete(mqt_handle_at(request, 0)) &&
                       mqt_single_out(call, request);
    mqt_word handle = mqt_handle_at(request, 0);
    mqt_lock();
    if (is_complete)
        mqt_complete(call->operation, 0);
    if (form == MQT_PERSISTENT && call->operation)
        mqt_count_made(handle, call->function, call->site);
    mqt_issue_slowly(call, 0, form, request);
    if (form == MQT_IMMEDIATE && mqt_is_born_complete(handle))
        mqt_note_instant_request(call->function, call->site, request);
    mqt_unlock();
}

void mqt_abandon(struct mqt_call *call)
{
    mqt_lock();
    if (call->operation) {
        add_flaws(call->operation, MQT_MISCOUNTED);
        discard(call->operation);
        call->operation = NULL; /* It may have been a shortcut's. */
    }
    for (int i = 0; i < call->claim_count; i++)
        if (call->claims[i]) {
            add_flaws(call->claims[i], MQT_MISCOUNTED | MQT_ABANDONED);
            discard(call->claims[i]);
        }
    mqt_unlock();
}

void *mqt_make_room(void *block, size_t *capacity, size_t count, size_t size)
{
    if (count <= *capacity)
        return block;
    mqt_release(block, *capacity * size);
    block = mqt_allocate(count, size);
    *capacity = block ? count : 0;
    return block;
}

void mqt_start_requests(struct mqt_call *call, int count, mqt_word handles)
{
    mqt_lock();
    mqt_claim(call, count, handles, false);
    for (int i = 0; i < call->claim_count; i++) {
        struct mqt_operation *operation = call->claims[i];
        if (operation && operation->kind != MQT_NOTHING && operation->state == MQT_INACTIVE) {
            operation->order = mqt_communicator_of(operation)->order++;
            operation->waiter = 0;
            mqt_start(operation, operation->kind);
        } else if (operation) {
            operation->claimed = false;
            call->claims[i] = NULL;
        }
    }
    mqt_unlock();
}

void mqt_started_requests(struct mqt_call *call, int result)
{
    mqt_lock();
    for (int i = call->claim_count - 1; result != 0 && i >= 0; i--) {
        struct mqt_operation *operation = call->claims[i];
        if (operation && call->claim_count == 1 && mqt_rejected(result, false)) {
            mqt_undo(operation);
        } else if (operation) { /* Some may have started. */
            if (mqt_checking)
                mqt_check_lost(operation);
            operation->doubtful = true;
            add_flaws(operation, MQT_MISCOUNTED);
        }
    }
    mqt_release_claims(call);
    mqt_unlock();
}

/* It makes no claim, since another thread may be waiting for the request. */
void mqt_cancel(mqt_word request)
{
    mqt_lock();
    struct mqt_operation *operation = request ? mqt_get(&mqt_requests, mqt_handle_at(request, 0)) : NULL;
    for (; operation; operation = operation->next)
        if (operation->state == MQT_PENDING && operation->kind != MQT_COLLECTIVE)
            operation->doubtful = operation->cancelling = true;
    mqt_unlock();
}

void mqt_free_request(struct mqt_call *call, mqt_word request)
{
    mqt_lock();
    mqt_claim(call, 1, request, false);
    mqt_unlock();
}

void mqt_freed_request(struct mqt_call *call, int result)
{
    struct mqt_operation *first = call->claim_count ? call->claims[0] : NULL;
    mqt_lock();
    if (result == 0 && first) {
        /* A send was counted when it started. Nothing will say what becomes of the others. */
        for (const struct mqt_operation *operation = first; operation; operation = operation->next)
            if (operation->state == MQT_PENDING && operation->cancelling) {
                add_flaws(operation, MQT_MISCOUNTED);
            } else if (operation->state == MQT_PENDING && operation->kind == MQT_RECEIVE) {
                add_flaws(operation, MQT_MISCOUNTED | MQT_FREED_RECEIVE);
                if (mqt_checking && !operation->doubtful && !mqt_peeks_unseen)
                    mqt_journal_freed_receive(operation);
            }
        discard(first);
    } else {
        mqt_release_claims(call);
    }
    mqt_unlock();
}

void mqt_salvage(struct mqt_call *call, int result, mqt_word handles)
{
    for (int i = 0; i < call->claim_count && !mqt_rejected(result, true); i++) {
        struct mqt_operation *first = call->claims[i];
        for (struct mqt_operation *operation = first; operation; operation = operation->next) {
            if (mqt_checking)
                mqt_check_lost(operation);
            if (operation->state == MQT_PENDING) {
                operation->doubtful = true;
                add_flaws(operation, MQT_MISCOUNTED);
            }
        }
        if (first && handles && mqt_handle_at(handles, i) == mqt_abi.null_request) {
            call->claims[i] = NULL;
            discard(first);
        }
    }
}
