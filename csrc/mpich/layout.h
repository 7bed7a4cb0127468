/* Where the members of communicators and requests lie in this build. */
#ifndef MPIQUEUES_MPICH_LAYOUT_H
#define MPIQUEUES_MPICH_LAYOUT_H

#include "mpich.h"

/* The members of a communicator that every build of a series has in the same place. */
void mpich_lay_out_communicators(struct mpich *mpich);

/* The rest, from MPI_COMM_WORLD and the objects' sizes. Returns what is not as expected, or null. */
const char *mpich_find_layout(struct mpich *mpich);

#endif
