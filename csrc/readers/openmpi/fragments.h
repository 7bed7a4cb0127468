/* Messages that arrived before a receive was posted for them. */
#ifndef MPIQUEUES_OPENMPI_FRAGMENTS_H
#define MPIQUEUES_OPENMPI_FRAGMENTS_H

#include "layout.h"

/* Reads all but the state. Returns false, perhaps after some facts, if it is not a message from `peer`. */
bool ompi_read_fragment(const struct ompi *ompi, uint64_t comm, int32_t peer, uint64_t fragment,
                        struct mq_operation *operation);

#endif
