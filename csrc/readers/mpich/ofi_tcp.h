/* The matching queues of libfabric's tcp provider, from 1.18.1 on. Other providers' are not read. */
#ifndef MPIQUEUES_MPICH_OFI_TCP_H
#define MPIQUEUES_MPICH_OFI_TCP_H

#include "snapshot.h"

/* Gives each receive that the provider has not matched its envelope and its order, and sets its `is_found`.
 * Adds the unexpected messages that the provider has saved; later ones wait in their sockets. */
void mpich_read_ofi_tcp(struct mpich *mpich, struct mpich_snapshot *snapshot);

#endif
