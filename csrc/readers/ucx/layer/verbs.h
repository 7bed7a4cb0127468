/* UCX's transports over the verbs of any RDMA card: ud_verbs and rc_verbs. */
#ifndef MPIQUEUES_UCX_VERBS_H
#define MPIQUEUES_UCX_VERBS_H

#include "reading.h"

/* Adds one interface to the process's sums. Returns whether all of it was read. */
bool ucx_read_ud(struct ucx_reading *reading, const struct ucx_interface *interface);
/* Each fills in a lane of `endpoint`, likewise. */
bool ucx_read_ud_lane(struct ucx_reading *reading, uint64_t endpoint, struct ucx_lane *lane);
bool ucx_read_rc_lane(struct ucx_reading *reading, uint64_t endpoint, struct ucx_lane *lane);

#endif
