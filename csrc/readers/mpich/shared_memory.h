/* What is on its way through MPICH 5's own shared memory. */
#ifndef MPIQUEUES_MPICH_SHARED_MEMORY_H
#define MPIQUEUES_MPICH_SHARED_MEMORY_H

#include "snapshot.h"

/* Puts the transports and the transit of a rank whose messages can go no other way. It puts nothing, and
 * returns false, unless they were read whole. */
bool mpich_put_shared_memory(struct mpich *mpich, const struct mpich_snapshot *snapshot);

struct mpich_inbox {
    uint64_t unsent, unread, digest;
};
/* A rank that is alone on its node still sends to itself this way. False unless every rank is, and all was
 * read. */
bool mpich_read_own_inbox(struct mpich *mpich, const struct mpich_snapshot *snapshot,
                          struct mpich_inbox *inbox);

#endif
