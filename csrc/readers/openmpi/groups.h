/* Open MPI's groups, dense and sparse, as ranks of MPI_COMM_WORLD. */
#ifndef MPIQUEUES_OPENMPI_GROUPS_H
#define MPIQUEUES_OPENMPI_GROUPS_H

#include "layout.h"

enum { OMPI_OTHER_JOB = -1, OMPI_UNREADABLE = -2 };

int32_t ompi_group_size(const struct ompi *ompi, uint64_t group); /* -1 if it is not a group */
/* A world rank, OMPI_OTHER_JOB for a process that was spawned or connected, or OMPI_UNREADABLE. */
int32_t ompi_world_rank(const struct ompi *ompi, uint64_t group, int32_t rank);
/* A member's ompi_proc_t, or 0 if this group has never been used to reach it. */
uint64_t ompi_group_proc(const struct ompi *ompi, uint64_t group, int32_t rank);
/* Puts nothing unless every member can be read. */
void ompi_put_group(const struct ompi *ompi, mq_ranks_field field, uint64_t group);

#endif
