/* Which calls are the program's own, and what each thread is doing.
 *
 * A wrapper goes through `mqt_enter`, its own preparation, `mqt_publish`, the MPI's function, `mqt_resume`,
 * its own conclusion, and `mqt_leave`. A call is visible only while what it waits for is on record. */
#ifndef MPIQUEUES_TRACKER_CALLS_H
#define MPIQUEUES_TRACKER_CALLS_H

#include "functions.h"

MQT_SHARED bool mqt_active; /* From the end of MPI_Init to the end of MPI_Finalize. */
MQT_SHARED __thread __attribute__((tls_model("initial-exec"))) struct mqt_thread *mqt_self;

/* Null for a call that is to pass through. */
struct mqt_call *mqt_enter(enum mqt_function function, enum mqt_door door, uintptr_t caller, uintptr_t frame);

static inline uint64_t mqt_publish(struct mqt_call *call)
{
    struct mqt_thread *thread = call->thread;
    thread->progress += !call->polling;
    MQT_PUBLISH(thread->call, mqt_address(call));
    return call->stamp;
}

/* False if the call was given up for lost while it was in the MPI. */
static inline bool mqt_resume(struct mqt_call *call, uint64_t stamp)
{
    if (MQT_RARELY(call->stamp != stamp || !call->floor))
        return false;
    if (!call->polling)
        MQT_PUBLISH(call->thread->call, mqt_address(call->outer));
    return true;
}

static inline void mqt_leave(struct mqt_call *call, int result)
{
    struct mqt_thread *thread = call->thread;
    if (MQT_RARELY(call->stranger) && result == 0)
        mqt_process->strangers = true;
    thread->inside = call->outer;
    if (!call->failed || call->outer)
        MQT_PUBLISH(thread->call, mqt_address(call->outer));
    thread->progress += !call->failed;
    thread->polls = call->failed ? thread->polls + 1 : 0;
}

/* For a call with a handle or an argument that the tracker cannot make sense of. Most such calls fail. */
static inline void mqt_estrange(struct mqt_call *call)
{
    call->stranger = call->untracked = true;
}

static inline void mqt_await(const struct mqt_call *call, struct mqt_operation *operation)
{
    operation->waiter = mqt_address(call->thread);
    operation->stamp = call->stamp;
}

#endif
