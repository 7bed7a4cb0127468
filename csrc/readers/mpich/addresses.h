/* MPICH's table of addresses, which has UCX's endpoint or libfabric's address for each world rank. */
#ifndef MPIQUEUES_MPICH_ADDRESSES_H
#define MPIQUEUES_MPICH_ADDRESSES_H

#include "snapshot.h"

/* Sets the world rank of each of `snapshot->worker`'s endpoints that is in the table. */
void mpich_name_endpoints(struct mpich *mpich, const struct mpich_snapshot *snapshot);

/* The world rank that libfabric knows by this address, or MQ_UNKNOWN_SMALL. */
mq_small mpich_rank_at_ofi_address(struct mpich *mpich, int32_t address);

#endif
