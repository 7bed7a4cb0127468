/* Decide whether a call is the program's own, and open its record. */
#ifndef MPIQUEUES_TRACKER_ENTRY_H
#define MPIQUEUES_TRACKER_ENTRY_H

#include "calls.h"

/* The MPI's own functions, for the wrappers that leave out the check. */
MQT_SHARED mqt_code mqt_hot[MQT_FUNCTION_COUNT][2];

/* Fills in one of those. Null under a check or a PMPI layer, and before that is known. */
mqt_code mqt_resolve_hot(enum mqt_function function, enum mqt_door door);
/* The call that this thread is still in, as it makes another from `frame`. Null if there is none. */
struct mqt_call *mqt_enclosing_call(uintptr_t frame);
struct mqt_call *mqt_enter_slowly(enum mqt_function function, enum mqt_door door, uintptr_t caller,
                                  uintptr_t frame, uintptr_t floor);

MQT_INLINE struct mqt_call *mqt_open_call(struct mqt_thread *thread, struct mqt_call *call,
                                          enum mqt_function function, uintptr_t site, uintptr_t floor)
{
    call->function = function;
    call->polling = call->untracked = call->stranger = false;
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
    struct mqt_call *call = thread->calls;
    if (thread->call == mqt_address(call))
        call++;
    __asm__("" : "+r"(call)); /* Otherwise the compiler works the address out again for each member. */
    return call;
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

#endif
