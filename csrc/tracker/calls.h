/* What each thread is doing.
 *
 * A wrapper goes through `mqt_enter`, its own preparation, `mqt_publish`, the MPI's function, `mqt_resume`,
 * its own conclusion, and `mqt_leave`. A call is visible only while what it waits for is on record. */
#ifndef MPIQUEUES_TRACKER_CALLS_H
#define MPIQUEUES_TRACKER_CALLS_H

#include "functions.h"
#include "state.h"

MQT_SHARED bool mqt_active; /* From the end of MPI_Init to the end of MPI_Finalize. */
MQT_SHARED __thread __attribute__((tls_model("initial-exec"))) struct mqt_thread *mqt_self;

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
