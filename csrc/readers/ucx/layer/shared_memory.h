/* UCX's transports through shared memory. */
#ifndef MPIQUEUES_UCX_SHARED_MEMORY_H
#define MPIQUEUES_UCX_SHARED_MEMORY_H

#include "reading.h"

/* Adds one interface to the process's sums. Returns whether all of it was read. */
bool ucx_read_shared_memory(struct ucx_reading *reading, const struct ucx_interface *interface);
/* Fills in a lane of `endpoint`, likewise. */
bool ucx_read_shared_memory_lane(struct ucx_reading *reading, uint64_t endpoint, struct ucx_lane *lane);

#endif
