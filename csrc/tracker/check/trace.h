/* The order of a rank's first operations and of its waits for them, from which the run is replayed when the
 * job has ended. Use it under the lock. */
#ifndef MPIQUEUES_TRACKER_CHECK_TRACE_H
#define MPIQUEUES_TRACKER_CHECK_TRACE_H

#include "../state.h"

void mqt_trace_start(struct mqt_operation *operation, enum mqt_kind kind);
void mqt_trace_match(const struct mqt_operation *receive, int source, int tag);
/* `call` has reported the operation complete, or will not return until it is. */
void mqt_trace_wait(struct mqt_operation *operation, const struct mqt_call *call);
/* A probe with MPI_ANY_SOURCE has found a message. The receive that then names it counts as the wildcard. */
void mqt_trace_probe(const struct mqt_call *call, int source);

#endif
