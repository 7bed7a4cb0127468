#include "shortcuts.h"
#include "requests.h"

void mqt_equip_shortcut(struct mqt_thread *thread, enum mqt_kind kind)
{
    struct mqt_operation *operation = mqt_new_operation(NULL, 0);
    if (!operation)
        return;
    operation->state = MQT_PENDING;
    operation->mode = MQT_STANDARD;
    operation->waiter = mqt_address(thread);
    struct mqt_call *call = &mqt_shortcut_of(thread, kind)->call;
    call->function = kind == MQT_SEND ? MQT_Send : MQT_Recv;
    call->target = MQT_NONE;
    call->thread = thread;
    call->operation = operation;
}

/* The operation is freed as any other is, so the shortcut will need a new one. */
int mqt_end_shortcut_slowly(struct mqt_call *call, uint64_t stamp, int result)
{
    struct mqt_ticket ticket = {call->thread, stamp, false};
    if (mqt_resume(call, ticket)) {
        mqt_finish(call, result, 0);
        mqt_leave(call, ticket, result);
        mqt_lock();
        call->operation = NULL;
        mqt_generation++;
        mqt_unlock();
    }
    return result;
}
