/* The Wait and Test family. The common ones are inline, so that a wrapper's constants fold into them.
 *
 * Requests are looked up before the call enters the MPI. Afterwards their handles are gone, and may already
 * belong to another thread. */
#ifndef MPIQUEUES_TRACKER_WAITS_H
#define MPIQUEUES_TRACKER_WAITS_H

#include "requests.h"

static inline mqt_word mqt_status_at(mqt_word statuses, int index)
{
    return statuses == mqt_abi.status_ignore ? 0 : statuses + (size_t)index * mqt_abi.status_size;
}

MQT_INLINE void mqt_report(struct mqt_call *call, int index, mqt_word status)
{
    struct mqt_operation *operation = index >= 0 && index < call->claim_count ? call->claims[index] : NULL;
    if (!operation)
        return;
    mqt_word handle = operation->request;
    call->claims[index] = NULL;
    if (MQT_RARELY(mqt_checking))
        mqt_check_completed(operation, call);
    if (mqt_end_simply(operation)) {
        mqt_remove(&mqt_requests, handle, operation);
    } else {
        mqt_complete_all(operation, status);
        mqt_retire(operation);
    }
}

static inline bool mqt_has_failed(int result, mqt_word flag)
{
    return result == 0 && flag && !mqt_int_at(flag, 0);
}

/* If a request has failed before the call, Open MPI's MPI_Waitall reports it with statuses and not without,
 * or the other way round. Then the program's choice must stand, and the counts of messages are lost. */
MQT_INLINE bool mqt_status_would_matter(const struct mqt_call *call, int count, mqt_word handles)
{
    return call->function == MQT_Waitall && mqt_abi.request_status && mqt_has_failed_request(count, handles);
}

/* Before a Wait or Test that fills in `status_count` statuses. Returns the statuses to pass on. */
static inline mqt_word mqt_wait(struct mqt_call *call, bool polling, int count, mqt_word handles,
                                int status_count, mqt_word statuses)
{
    mqt_lock();
    /* A poll in a callback would leave its marks to the call that it is within. */
    bool needs_status = mqt_claim(call, count, handles, !polling || !call->outer);
    /* Another thread may yet cancel one of them. */
    if ((needs_status || mqt_threaded) && statuses == mqt_abi.status_ignore && call->claim_count &&
        !mqt_status_would_matter(call, count, handles)) {
        call->statuses =
            mqt_make_room(call->statuses, &call->status_capacity, (size_t)status_count, mqt_abi.status_size);
        statuses = call->statuses ? (mqt_word)call->statuses : statuses;
    }
    mqt_unlock();
    return statuses;
}

/* After it. `flag` is 0 for a Wait; it and the others are the call's own pointers. */
static inline void mqt_waited_all(struct mqt_call *call, int result, mqt_word handles, mqt_word flag,
                                  mqt_word statuses)
{
    bool failed = call->failed = mqt_has_failed(result, flag);
    mqt_lock();
    if (MQT_RARELY(result != 0))
        mqt_salvage(call, result, handles);
    if (result != 0 || failed)
        mqt_release_claims(call);
    else
        for (int i = 0; i < call->claim_count; i++)
            if (call->claims[i])
                mqt_report(call, i, mqt_status_at(statuses, i));
    mqt_unlock();
}

void mqt_waited_any(struct mqt_call *call, int result, mqt_word requests, mqt_word flag, mqt_word index,
                    mqt_word status);
void mqt_waited_some(struct mqt_call *call, int result, mqt_word requests, mqt_word count, mqt_word indices,
                     mqt_word statuses);

/* Around MPI_Request_get_status, which leaves the request in being. */
mqt_word mqt_peek(struct mqt_call *call, bool polling, mqt_word request, mqt_word status);
void mqt_peeked(struct mqt_call *call, int result, mqt_word flag, mqt_word status);

#endif
