/* What a communicator is, apart from its queues. */
#ifndef MPIQUEUES_OPENMPI_COMMUNICATORS_H
#define MPIQUEUES_OPENMPI_COMMUNICATORS_H

#include "layout.h"

enum { OMPI_COMM_INTER = 0x1, OMPI_COMM_INTRINSIC = 0x4, OMPI_COMM_GLOBAL_INDEX = 0x10000 };

/* `comm` must have been checked against its class. `shared` remembers the last group put, and its
 * facts: duplicates share a group, which need be read only once. It may be null. Returns whether its rank and
 * size are sound. */
struct ompi_shared_group {
    uint64_t group;
    struct mq_span facts;
};
bool ompi_put_communicator(const struct ompi *ompi, uint64_t comm, struct ompi_shared_group *shared);
char *ompi_communicator_name(const struct ompi *ompi, uint64_t comm, char name[OMPI_NAME_SIZE + 1]);
/* Gives a peer and its world rank, or MQ_ANY for both. Returns false for a rank that `comm` lacks. */
bool ompi_read_peer(const struct ompi *ompi, uint64_t comm, int32_t rank, int32_t *peer, int32_t *world_peer);

#endif
