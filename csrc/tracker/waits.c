#include "waits.h"

void mqt_waited_any(struct mqt_call *call, int result, mqt_word handles, mqt_word flag, mqt_word index,
                    mqt_word status)
{
    call->failed = mqt_has_failed(result, flag);
    mqt_lock();
    if (MQT_RARELY(result != 0))
        mqt_salvage(call, result, handles);
    else if (!call->failed && call->claim_count)
        mqt_report(call, mqt_int_at(index, 0), mqt_status_at(status, 0));
    mqt_release_claims(call);
    mqt_unlock();
}

void mqt_waited_some(struct mqt_call *call, int result, mqt_word handles, mqt_word count, mqt_word indices,
                     mqt_word statuses)
{
    call->failed = call->polling && mqt_has_failed(result, count);
    mqt_lock();
    if (MQT_RARELY(result != 0))
        mqt_salvage(call, result, handles);
    else
        for (int i = 0; call->claim_count && i < mqt_int_at(count, 0); i++)
            mqt_report(call, mqt_int_at(indices, i), mqt_status_at(statuses, i));
    mqt_release_claims(call);
    mqt_unlock();
}

mqt_word mqt_peek(struct mqt_call *call, bool polling, mqt_word request, mqt_word status)
{
    mqt_result handle = {.pointer = request};
    if (mqt_is_born_complete(mqt_handle(request))) /* It is still to be waited for. */
        return status;
    if (mqt_abi.integer_handles)
        handle.integer = (uint32_t)request;
    return mqt_wait(call, polling, 1, (mqt_word)&handle, 1, status);
}

void mqt_peeked(struct mqt_call *call, int result, mqt_word flag, mqt_word status)
{
    call->failed = mqt_has_failed(result, flag);
    mqt_lock();
    if (MQT_RARELY(result != 0))
        mqt_salvage(call, result, 0);
    else if (!call->failed && call->claim_count)
        mqt_complete_all(call->claims[0], mqt_status_at(status, 0));
    if (mqt_checking && result == 0 && !call->failed && call->claim_count)
        mqt_check_completed(call->claims[0], call);
    mqt_release_claims(call);
    mqt_unlock();
}
