/* How operations end: with their call, or through a request. Each function takes the lock.
 *
 * Requests are looked up before a Wait or Test enters the MPI. Afterwards their handles are gone, and may
 * already belong to another thread. */
#ifndef MPIQUEUES_TRACKER_REQUESTS_H
#define MPIQUEUES_TRACKER_REQUESTS_H

#include "calls.h"
#include "operations.h"

enum { MQT_MOST_SHARED = 8 };

MQT_SHARED struct mqt_table mqt_requests;
/* Handles that were seen to stand for several sends at once. */
MQT_SHARED mqt_word mqt_shared[MQT_MOST_SHARED];
MQT_SHARED int mqt_shared_count;

/* For a call that will never return. */
void mqt_abandon(struct mqt_call *call);

void mqt_start_requests(struct mqt_call *call, int count, mqt_word requests);
void mqt_started_requests(struct mqt_call *call, int result);
void mqt_cancel(mqt_word request);
void mqt_free_request(struct mqt_call *call, mqt_word request);
void mqt_freed_request(struct mqt_call *call, int result);

/* Before a Wait or Test that fills in `status_count` statuses. Returns the statuses to pass on. */
mqt_word mqt_wait(struct mqt_call *call, bool polling, int count, mqt_word requests, int status_count,
                  mqt_word statuses);
/* After it. `flag` is 0 for a Wait; it and the others are the call's own pointers. */
void mqt_waited_all(struct mqt_call *call, int result, mqt_word requests, mqt_word flag, mqt_word statuses);
void mqt_waited_any(struct mqt_call *call, int result, mqt_word requests, mqt_word flag, mqt_word index,
                    mqt_word status);
void mqt_waited_some(struct mqt_call *call, int result, mqt_word requests, mqt_word count, mqt_word indices,
                     mqt_word statuses);

/* Around MPI_Request_get_status, which leaves the request in being. */
mqt_word mqt_peek(struct mqt_call *call, mqt_word request, mqt_word status);
void mqt_peeked(struct mqt_call *call, int result, mqt_word flag, mqt_word status);

/* MPIs save an allocation by giving one handle to all requests that are complete from the start. */
MQT_INLINE bool mqt_is_born_complete(mqt_word handle)
{
    enum { BUILT_IN = 1 };
    if (mqt_abi.integer_handles ? handle >> 30 == BUILT_IN : handle == mqt_abi.empty_request)
        return true;
    for (int i = 0; i < mqt_shared_count; i++)
        if (mqt_shared[i] == handle)
            return true;
    return false;
}

/* The general cases of the next two, under the lock. */
void mqt_finish_slowly(struct mqt_call *call, int result, mqt_word status);
void mqt_issue_slowly(struct mqt_call *call, int result, enum mqt_form form, mqt_word request);

/* After a blocking call. `status` is read only if a receive needs it. */
static inline void mqt_finish(struct mqt_call *call, int result, mqt_word status)
{
    mqt_lock();
    if (MQT_RARELY(result != 0 || !call->operation || !mqt_end_simply(call->operation)))
        mqt_finish_slowly(call, result, status);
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
    mqt_lock();
    if (MQT_RARELY(result != 0 || !call->operation ||
                   !mqt_issue_simply(call->operation, mqt_handle_at(request, 0))))
        mqt_issue_slowly(call, result, form, request);
    mqt_unlock();
}

#endif
