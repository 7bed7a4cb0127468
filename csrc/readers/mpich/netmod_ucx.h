/* Join MPICH's requests with the operations that UCX has. */
#ifndef MPIQUEUES_MPICH_NETMOD_UCX_H
#define MPIQUEUES_MPICH_NETMOD_UCX_H

#include "snapshot.h"

/* False if the process uses the other netmod. */
bool mpich_read_ucx(struct mpich *mpich, struct mpich_snapshot *snapshot);
/* Puts the progress, the transports and the transit. False, with nothing put, unless UCX was read. */
bool mpich_put_ucx_facts(const struct mpich *mpich, const struct mpich_snapshot *snapshot);
void mpich_release_ucx(struct mpich_snapshot *snapshot);

#endif
