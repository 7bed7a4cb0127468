/* Find a process's workers. */
#ifndef MPIQUEUES_UCX_DIRECTORY_H
#define MPIQUEUES_UCX_DIRECTORY_H

#include "reading.h"

/* Returns whether every worker was listed. */
bool ucx_list_workers(struct mq_reader *reader, uint64_t directory, struct ucx *ucx);

#endif
