/* Follow a call through a PMPI layer: a library that defines MPI_X and lies between the tracker and the MPI.
 *
 * A layer may change the arguments, or make other calls. So the program's call to it is not recorded. The
 * calls that the layer makes are, and they take the program's call site. */
#ifndef MPIQUEUES_TRACKER_LAYERS_H
#define MPIQUEUES_TRACKER_LAYERS_H

#include "functions.h"
#include "state.h"

/* A thread's call to a layer. */
struct mqt_layer_call {
    enum mqt_function function;
    uintptr_t caller, frame;
    uintptr_t floor;              /* The layer's calls lie below it on the stack. 0 outside a layer. */
    const struct mqt_call *outer; /* The recorded call from whose callback it was made, if any. */
    bool followed;                /* The layer has been seen to make a call. */
};

/* Around the call. `saved` is in the wrapper's frame, and keeps the thread's earlier record meanwhile.
 * A call that would not have been recorded anyway is left with MQT_NO_NAME for its function. */
void mqt_enter_layer(struct mqt_layer_call *saved, enum mqt_function function, uintptr_t caller,
                     uintptr_t frame, const struct mqt_call *outer);
void mqt_leave_layer(const struct mqt_layer_call *saved, enum mqt_function function, int result);

/* If a call from `frame`, within `outer`, is a layer's: the program's call that led to it. Otherwise null. */
const struct mqt_layer_call *mqt_follow_layer(const struct mqt_call *outer, uintptr_t frame);
bool mqt_is_in_layer(void);

#endif
