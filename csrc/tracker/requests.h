/* How operations end: with their call, or through a request. */
#ifndef MPIQUEUES_TRACKER_REQUESTS_H
#define MPIQUEUES_TRACKER_REQUESTS_H

#include "calls.h"
#include "operations.h"

enum { MQT_MOST_SHARED = 8 };

MQT_SHARED struct mqt_table mqt_requests;
/* Handles that were seen to stand for several sends at once. */
MQT_SHARED mqt_word mqt_shared[MQT_MOST_SHARED];
MQT_SHARED int mqt_shared_count;

/* These take the lock. The first is for a call that will never return. */
void mqt_abandon(struct mqt_call *call);
void mqt_start_requests(struct mqt_call *call, int count, mqt_word requests);
void mqt_started_requests(struct mqt_call *call, int result);
void mqt_cancel(mqt_word request);
void mqt_free_request(struct mqt_call *call, mqt_word request);
void mqt_freed_request(struct mqt_call *call, int result);

/* These are used under the lock. */
/* `mqt_complete` for each operation of a request. */
void mqt_complete_all(struct mqt_operation *operation, mqt_word status);
/* Its request has been waited for. */
void mqt_retire(struct mqt_operation *operation);
/* `old` has a handle that the MPI has handed out again, and no Wait or Test can have freed it. */
void mqt_resolve_clash(struct mqt_operation *old, bool both_sends);
/* After an error, only the handles say reliably which requests are over. */
void mqt_salvage(struct mqt_call *call, int result, mqt_word handles);
/* Returns room for `count` items, or null. What was there is lost. */
void *mqt_make_room(void *block, size_t *capacity, size_t count, size_t size);

/* MPIs save an allocation by giving one handle to all requests that are complete from the start. */
MQT_INLINE bool mqt_is_born_complete(mqt_word handle)
{
    enum { BUILT_IN = 1 };
    if (mqt_abi.integer_handles ? handle >> 30 == BUILT_IN : handle == mqt_abi.empty_request)
        return true;
    for (int i = 0; MQT_RARELY(i < mqt_shared_count); i++)
        if (mqt_shared[i] == handle)
            return true;
    return false;
}

/* Fills `call->claims` with the operation of each request, or null, and with `await` marks them as waited
 * for. Returns whether any needs a status. */
MQT_INLINE bool mqt_claim(struct mqt_call *call, int count, mqt_word handles, bool await)
{
    bool needs_status = false;
    if (count <= 0 || !handles)
        return false;
    if (MQT_RARELY((size_t)count > call->claim_capacity))
        call->claims = mqt_make_room(call->claims, &call->claim_capacity, (size_t)count, sizeof(void *));
    if (!call->claims)
        return false;
    call->claim_count = count;
    for (int i = 0; i < count; i++) {
        mqt_word handle = mqt_handle_at(handles, i);
        call->claims[i] = NULL;
        if (handle == mqt_abi.null_request)
            continue;
        if (mqt_is_born_complete(handle)) {
            if (MQT_RARELY(mqt_checking))
                mqt_settle_instant_request(handles +
                                           i * (mqt_abi.integer_handles ? sizeof(int) : sizeof handle));
            continue;
        }
        struct mqt_operation *operation = mqt_get(&mqt_requests, handle);
        if (MQT_RARELY(!operation || operation->claimed)) {
            if (mqt_checking)
                mqt_check_other_request(handle, call);
            call->untracked = true;
            continue;
        }
        operation->claimed = true;
        for (call->claims[i] = operation; operation; operation = operation->next) {
            needs_status |= mqt_needs_status(operation);
            if (await)
                mqt_await(call, operation);
        }
    }
    return needs_status;
}

static inline void mqt_release_claims(struct mqt_call *call)
{
    for (int i = 0; i < call->claim_count; i++) {
        struct mqt_operation *operation = call->claims[i];
        if (operation && MQT_RARELY(operation->displaced))
            mqt_resolve_clash(operation, operation->kind == MQT_SEND);
        else if (operation)
            operation->claimed = false;
    }
}

/* The general cases of the next two, under the lock. */
void mqt_finish_slowly(struct mqt_call *call, int result, mqt_word status);
void mqt_issue_slowly(struct mqt_call *call, int result, enum mqt_form form, mqt_word request);

/* It takes the lock. */
void mqt_issue_for_check(struct mqt_call *call, enum mqt_form form, mqt_word request);

/* After a blocking call. `status` is read only if a receive needs it. */
static inline void mqt_finish(struct mqt_call *call, int result, mqt_word status)
{
    mqt_lock();
    if (MQT_RARELY(result != 0 || !call->operation || !mqt_end_simply(call->operation)))
        mqt_finish_slowly(call, result, status);
    mqt_unlock();
}

/* The same for a lone send, and for a lone receive with no wildcard. Nothing can have cancelled either. */
static inline void mqt_sent(struct mqt_call *call, int result)
{
    mqt_lock();
    if (MQT_RARELY(result != 0 || !call->operation))
        mqt_finish_slowly(call, result, 0);
    else
        mqt_free_operation(call->operation);
    mqt_unlock();
}

static inline void mqt_received(struct mqt_call *call, int result, int source, int tag)
{
    mqt_lock();
    if (MQT_RARELY(result != 0 || !call->operation))
        mqt_finish_slowly(call, result, 0);
    else
        mqt_end_receive(call->operation, source, tag);
    mqt_unlock();
}

MQT_INLINE bool mqt_issue_simply(struct mqt_operation *operation, mqt_word handle)
{
    if (mqt_is_born_complete(handle))
        return mqt_end_simply(operation);
    struct mqt_slot *slot = mqt_reserve(&mqt_requests, handle);
    if (MQT_RARELY(!slot || slot->value || operation->next))
        return false;
    mqt_fill(&mqt_requests, slot, handle, operation);
    operation->request = handle;
    return true;
}

/* After a call that has put a new request at `request`. */
static inline void mqt_issue(struct mqt_call *call, int result, enum mqt_form form, mqt_word request)
{
    if (MQT_RARELY(mqt_checking) && result == 0) {
        mqt_issue_for_check(call, form, request);
        return;
    }
    mqt_lock();
    if (MQT_RARELY(result != 0 || !call->operation ||
                   !mqt_issue_simply(call->operation, mqt_handle_at(request, 0))))
        mqt_issue_slowly(call, result, form, request);
    mqt_unlock();
}

#endif
