/* What a handle of the program's stands for. */
#ifndef MPIQUEUES_MPICH_HANDLES_H
#define MPIQUEUES_MPICH_HANDLES_H

#include "mpich.h"

/* Answers "MPI_Comm", "MPI_Request", "MPI_Datatype" and "MPI_Group", for a handle that is not a constant.
 * Returns false for any other subject. */
bool mpich_put_handle(struct mpich *mpich, const mqsx_question *question);

#endif
