/* Which MPI this is. Closed MPIs that derive from MPICH are refused before any structure is read. */
#ifndef MPIQUEUES_MPICH_BUILD_H
#define MPIQUEUES_MPICH_BUILD_H

#include "mpich.h"

/* Fills in the name, the series and the device. Returns MQS_OK, or what `mq_refuse` returned. */
int mpich_recognise(struct mpich *mpich);

#endif
