/* The size of a collective whose ranks pass different counts, and its bytes for each peer. */
#ifndef MPIQUEUES_TRACKER_VECTORS_H
#define MPIQUEUES_TRACKER_VECTORS_H

#include "state.h"

/* What a rank sends, or what it receives: one count or an array of them, and likewise for the datatype. */
struct mqt_half {
    mqt_word buffer;
    int64_t count;
    mqt_word counts, type, types;
};

enum mqt_pattern {
    MQT_TO_ROOT,    /* The second half means something only at the root. */
    MQT_FROM_ROOT,  /* Likewise, and the first half is what the rank receives. */
    MQT_ALL_TO_ALL, /* The arrays have an item for each peer. */
    MQT_ONE_TO_ALL, /* Likewise, but the first half is one block that goes to every peer. */
    MQT_OWN_GROUP,  /* They have one for each rank of the caller's group, even across an intercommunicator. */
};

/* The bytes of the larger half, or MQT_NONE. The first half may be MPI_IN_PLACE. `width` is the size of an
 * item of `counts`. The communicator keeps the bytes for each peer, as those of its next collective.
 * It takes the lock. */
int64_t mqt_measure(mqt_word comm, enum mqt_pattern pattern, int root, size_t width,
                    const struct mqt_half halves[2]);

#endif
