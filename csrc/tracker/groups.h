/* Groups as runs of world ranks, shared by reference count. */
#ifndef MPIQUEUES_TRACKER_GROUPS_H
#define MPIQUEUES_TRACKER_GROUPS_H

#include "state.h"

/* These ask the MPI, so they must not be called under the lock. Each returns a reference, or null. */
struct mqt_group *mqt_world_group(void);
struct mqt_group *mqt_read_group(mqt_word group);
struct mqt_group *mqt_group_of(mqt_word comm, bool remote);

/* Under the lock. Both take null. */
struct mqt_group *mqt_hold_group(struct mqt_group *group);
void mqt_drop_group(struct mqt_group *group);

/* MQT_NONE if it is out of range, or belongs to another job. */
int mqt_world_rank(const struct mqt_group *group, int rank);
/* The other way round. */
int mqt_rank_in(const struct mqt_group *group, int world_rank);

#endif
