/* Fill a snapshot from the pools of requests, the queues and the netmod. */
#ifndef MPIQUEUES_MPICH_LOOK_H
#define MPIQUEUES_MPICH_LOOK_H

#include "snapshot.h"

/* Replaces `mpich->snapshot`. It stays null if memory runs out. */
void mpich_take_snapshot(struct mpich *mpich);
void mpich_release_snapshot(struct mpich *mpich);

#endif
