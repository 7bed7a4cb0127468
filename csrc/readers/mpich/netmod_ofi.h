/* The operations that MPICH has left to libfabric. */
#ifndef MPIQUEUES_MPICH_NETMOD_OFI_H
#define MPIQUEUES_MPICH_NETMOD_OFI_H

#include "snapshot.h"

void mpich_read_ofi(struct mpich *mpich, struct mpich_snapshot *snapshot);
/* Returns false, and puts nothing, unless libfabric's queues were read. */
bool mpich_put_ofi_facts(struct mpich *mpich, const struct mpich_snapshot *snapshot);

#endif
