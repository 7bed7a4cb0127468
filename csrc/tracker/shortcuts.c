#include "shortcuts.h"
#include "requests.h"

static void equip(struct mqt_thread *thread, enum mqt_kind kind)
{
    struct mqt_operation *operation = mqt_new_operation(NULL, 0);
    mqt_shortcut_of(thread, kind)->generation = 0;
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

void mqt_equip_shortcuts(struct mqt_thread *thread)
{
    mqt_lock();
    for (enum mqt_kind kind = MQT_SEND; kind <= MQT_RECEIVE; kind++)
        if (!mqt_shortcut_of(thread, kind)->call.operation)
            equip(thread, kind);
    mqt_unlock();
}

/* The operation is freed as any other is, so the shortcut will need a new one. */
int mqt_end_shortcut_slowly(struct mqt_call *call, uint64_t stamp, int result)
{
    struct mqt_ticket ticket = {call->thread, stamp, false};
    if (mqt_resume(call, ticket)) {
        mqt_finish(call, result, 0);
        mqt_leave(call, ticket, result);
        call->operation = NULL;
        mqt_equip_shortcuts(call->thread);
    }
    return result;
}
