/* What MPICH's requests keep of the operations that libfabric has. */
#ifndef MPIQUEUES_MPICH_NETMOD_OFI_H
#define MPIQUEUES_MPICH_NETMOD_OFI_H

#include "snapshot.h"

void mpich_read_ofi(struct mpich *mpich, struct mpich_snapshot *snapshot);

#endif
