/* What each thread is doing.
 *
 * A wrapper goes through `mqt_enter`, its own preparation, `mqt_publish`, the MPI's function, `mqt_resume`,
 * its own conclusion, and `mqt_leave`. A call is visible only while what it waits for is on record. */
#ifndef MPIQUEUES_TRACKER_CALLS_H
#define MPIQUEUES_TRACKER_CALLS_H

#include "functions.h"
#include "state.h"

MQT_SHARED bool mqt_active; /* From MPI_Init to MPI_Finalize, or else while a session is open. */
MQT_SHARED __thread __attribute__((tls_model("initial-exec"))) struct mqt_thread *mqt_self;

/* What a wrapper keeps in its own variables, which are cheaper than the record and cannot change. */
struct mqt_ticket {
    struct mqt_thread *thread;
    uint64_t stamp;
    bool polling;
};

MQT_INLINE struct mqt_ticket mqt_publish(struct mqt_call *call, bool polling)
{
    struct mqt_ticket ticket = {call->thread, call->stamp, polling};
    if (polling)
        call->polling = true;
    else
        ticket.thread->progress++;
    MQT_PUBLISH(ticket.thread->call, mqt_address(call));
    return ticket;
}

/* False if the call was given up for lost while it was in the MPI. */
MQT_INLINE bool mqt_resume(struct mqt_call *call, struct mqt_ticket ticket)
{
    if (MQT_RARELY(call->stamp != ticket.stamp))
        return false;
    if (!ticket.polling)
        MQT_PUBLISH(ticket.thread->call, mqt_address(call->outer));
    return true;
}

MQT_INLINE void mqt_leave(struct mqt_call *call, struct mqt_ticket ticket, int result)
{
    struct mqt_thread *thread = ticket.thread;
    bool failed = ticket.polling && call->failed;
    if (MQT_RARELY(call->stranger) && result == 0)
        mqt_process->strangers = true;
    thread->inside = call->outer;
    if (ticket.polling && (!failed || call->outer))
        MQT_PUBLISH(thread->call, mqt_address(call->outer));
    if (failed) {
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
