#include "windows.h"
#include "calls.h"
#include "communicators.h"
#include "groups.h"
#include "handles.h"

void mqt_aim_at_rank(struct mqt_call *call, mqt_word handle, int rank)
{
    mqt_lock();
    const struct mqt_communicator *window = mqt_find(MQT_WINDOW, handle);
    call->target = window ? mqt_world_rank(mqt_pointer(window->group), rank) : MQT_NONE;
    call->untracked = call->target == MQT_NONE;
    mqt_unlock();
}

void mqt_aim_at(struct mqt_call *call, mqt_word handle, enum mqt_targets targets)
{
    mqt_lock();
    const struct mqt_communicator *window = mqt_find(MQT_WINDOW, handle);
    if (window)
        call->targets = targets == MQT_EVERYONE
                            ? window->group
                            : mqt_address(targets == MQT_ACCESS ? window->access : window->exposure);
    call->untracked = !call->targets;
    mqt_unlock();
}

void mqt_open_epoch(struct mqt_call *call, mqt_word handle, enum mqt_targets targets, mqt_word group)
{
    mqt_lock();
    const struct mqt_handle *members = mqt_look_up(MQT_GROUP, group);
    struct mqt_communicator *window = mqt_find(MQT_WINDOW, handle);
    if (window) {
        struct mqt_group **epoch = targets == MQT_ACCESS ? &window->access : &window->exposure;
        mqt_drop_group(*epoch);
        *epoch = members ? mqt_hold_group(mqt_pointer(members->group)) : NULL;
    }
    mqt_unlock();
    mqt_aim_at(call, handle, targets);
}
