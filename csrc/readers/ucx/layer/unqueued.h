/* The requests that are in no matching queue. */
#ifndef MPIQUEUES_UCX_UNQUEUED_H
#define MPIQUEUES_UCX_UNQUEUED_H

#include "reading.h"

/* Both need the endpoints and the posted receives to have been read. */
void ucx_read_pool(struct ucx_reading *reading);
void ucx_read_stacks(struct ucx_reading *reading);

#endif
