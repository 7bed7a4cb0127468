/* Which calls are the program's own, and what each thread is doing.
 *
 * A wrapper goes through `mqt_enter`, its own preparation, `mqt_publish`, the MPI's function, `mqt_resume`,
 * its own conclusion, and `mqt_leave`. A call is visible only while what it waits for is on record. */
#ifndef MPIQUEUES_TRACKER_CALLS_H
#define MPIQUEUES_TRACKER_CALLS_H

#include "functions.h"

MQT_SHARED bool mqt_active; /* From the end of MPI_Init to the end of MPI_Finalize. */
MQT_SHARED __thread __attribute__((tls_model("initial-exec"))) struct mqt_thread *mqt_self;

struct mqt_call *mqt_enter_slowly(enum mqt_function function, enum mqt_door door, uintptr_t caller,
                                  uintptr_t frame, uintptr_t floor);

MQT_INLINE struct mqt_call *mqt_open_call(struct mqt_thread *thread, struct mqt_call *call,
                                          enum mqt_function function, uintptr_t site, uintptr_t floor)
{
    call->function = function;
    call->polling = call->untracked = call->stranger = call->failed = false;
    call->target = MQT_NONE;
    call->probed = call->targets = 0;
    call->site = site;
    call->stamp = ++thread->stamp;
    call->claim_count = 0;
    call->operation = NULL;
    call->outer = thread->inside;
    call->floor = floor;
    return thread->inside = call;
}

MQT_INLINE struct mqt_call *mqt_outermost(struct mqt_thread *thread)
{
    return &thread->calls[thread->call == mqt_address(thread->calls)];
}

/* Null for a call that is to pass through. `frame` is the caller's stack pointer. `floor` is an address
 * in the wrapper's frame, far enough down that the caller's later calls, with more arguments, lie above. */
static inline struct mqt_call *mqt_enter(enum mqt_function function, enum mqt_door door, uintptr_t caller,
                                         uintptr_t frame, uintptr_t floor)
{
    struct mqt_thread *thread = mqt_self;
    if (MQT_RARELY(!thread || !mqt_active || thread->inside ||
                   caller - thread->user_start >= thread->user_size))
        return mqt_enter_slowly(function, door, caller, frame, floor);
    return mqt_open_call(thread, mqt_outermost(thread), function, caller, floor);
}

MQT_INLINE uint64_t mqt_publish(struct mqt_call *call)
{
    struct mqt_thread *thread = call->thread;
    thread->progress += !call->polling;
    MQT_PUBLISH(thread->call, mqt_address(call));
    return call->stamp;
}

/* False if the call was given up for lost while it was in the MPI. */
MQT_INLINE bool mqt_resume(struct mqt_call *call, uint64_t stamp)
{
    if (MQT_RARELY(call->stamp != stamp))
        return false;
    if (!call->polling)
        MQT_PUBLISH(call->thread->call, mqt_address(call->outer));
    return true;
}

MQT_INLINE void mqt_leave(struct mqt_call *call, int result)
{
    struct mqt_thread *thread = call->thread;
    if (MQT_RARELY(call->stranger) && result == 0)
        mqt_process->strangers = true;
    thread->inside = call->outer;
    if (call->polling && (!call->failed || call->outer))
        MQT_PUBLISH(thread->call, mqt_address(call->outer));
    if (call->failed) {
        thread->polls++;
    } else {
        thread->progress++;
        thread->polls = 0;
    }
}

/* For a call with a handle or an argument that the tracker cannot make sense of. Most such calls fail. */
MQT_INLINE void mqt_estrange(struct mqt_call *call)
{
    call->stranger = call->untracked = true;
}

MQT_INLINE void mqt_await(const struct mqt_call *call, struct mqt_operation *operation)
{
    operation->waiter = mqt_address(call->thread);
    operation->stamp = call->stamp;
}

#endif
