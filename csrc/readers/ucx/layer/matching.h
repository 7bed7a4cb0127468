/* The queues of UCX's tag matching. */
#ifndef MPIQUEUES_UCX_MATCHING_H
#define MPIQUEUES_UCX_MATCHING_H

#include "reading.h"

void ucx_read_posted(struct ucx_reading *reading);
void ucx_read_unexpected(struct ucx_reading *reading);

#endif
