/* Join MPICH's requests with the operations that UCX has. */
#ifndef MPIQUEUES_MPICH_NETMOD_UCX_H
#define MPIQUEUES_MPICH_NETMOD_UCX_H

#include "snapshot.h"

/* False if the process uses the other netmod. */
bool mpich_read_ucx(struct mpich *mpich, struct mpich_snapshot *snapshot);
/* Puts the progress, the transports and the transit. False, with nothing put, unless UCX was read. */
bool mpich_put_ucx_facts(const struct mpich *mpich, const struct mpich_snapshot *snapshot);
void mpich_release_ucx(struct mpich_snapshot *snapshot);
/* The one communicator that can have made a send with this context and peer, or 0. `sender` is this rank's
 * number in it, or MQ_UNKNOWN_SMALL. */
uint64_t mpich_sending_communicator(const struct mpich *mpich, const struct mpich_snapshot *snapshot,
                                    const struct mpich_entry *entry, int32_t sender);

#endif
