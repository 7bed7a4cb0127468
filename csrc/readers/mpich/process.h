/* The state of the process as a whole. */
#ifndef MPIQUEUES_MPICH_PROCESS_H
#define MPIQUEUES_MPICH_PROCESS_H

#include "mpich.h"

/* Finds the pools, MPI_COMM_WORLD and the phase. Returns MQS_OK, or what `mq_refuse` returned. */
int mpich_open_process(struct mpich *mpich);
void mpich_put_process(struct mpich *mpich);

#endif
