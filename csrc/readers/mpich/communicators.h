/* The communicators in MPICH's pool. */
#ifndef MPIQUEUES_MPICH_COMMUNICATORS_H
#define MPIQUEUES_MPICH_COMMUNICATORS_H

#include "snapshot.h"

void mpich_read_communicators(struct mpich *mpich, struct mpich_snapshot *snapshot);

/* Each returns null if there is none. */
struct mpich_communicator *mpich_communicator_at(const struct mpich_snapshot *snapshot, uint64_t object);
struct mpich_communicator *mpich_communicator_receiving(const struct mpich_snapshot *snapshot,
                                                        int32_t context);

char *mpich_communicator_name(const struct mpich *mpich, const struct mpich_communicator *comm,
                              char name[MPICH_NAME_SIZE]);
void mpich_put_communicator(const struct mpich *mpich, const struct mpich_communicator *comm);

#endif
