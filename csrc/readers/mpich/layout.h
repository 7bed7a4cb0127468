/* Where the members of communicators and requests lie in this build. */
#ifndef MPIQUEUES_MPICH_LAYOUT_H
#define MPIQUEUES_MPICH_LAYOUT_H

#include "mpich.h"

/* The sizes of the C library's mutex. */
enum { MPICH_USUAL_MUTEX = 40, MPICH_AARCH64_MUTEX = 48 };

/* The members of a communicator that every build of a series has in the same place. */
void mpich_lay_out_communicators(struct mpich *mpich, int mutex_size);

/* The rest, from MPI_COMM_WORLD and the objects' sizes. Returns what is not as expected, or null. */
const char *mpich_find_layout(struct mpich *mpich);

#endif
