/* The sessions that are open, through which a program that never calls MPI_Init knows the job's ranks. */
#ifndef MPIQUEUES_TRACKER_SESSIONS_H
#define MPIQUEUES_TRACKER_SESSIONS_H

#include "abi.h"

MQT_SHARED bool mqt_has_world; /* MPI_Init has returned, so there is an MPI_COMM_WORLD. */

/* These take the lock. */
void mqt_add_session(mqt_word session);
void mqt_remove_session(mqt_word session);
bool mqt_has_sessions(void); /* It needs no lock. */

/* The group of all the job's ranks, for the caller to free. It asks the MPI, so not under the lock. */
bool mqt_group_of_job(mqt_result *group);
/* This process's rank in it, or MQT_NONE. */
int mqt_rank_in_job(int *size);

#endif
