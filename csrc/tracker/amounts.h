/* Where a communicator keeps the bytes for each peer of a vector collective. Call these under the lock. */
#ifndef MPIQUEUES_TRACKER_AMOUNTS_H
#define MPIQUEUES_TRACKER_AMOUNTS_H

#include "state.h"

/* Room for both directions, or null. */
struct mqt_amount *mqt_amounts_of(struct mqt_communicator *comm);
void mqt_release_counts(struct mqt_communicator *comm);

#endif
