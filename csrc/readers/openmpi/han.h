/* On several nodes, the han component runs a collective on communicators that it splits off for itself: some
 * within each node, and some across the nodes. */
#ifndef MPIQUEUES_OPENMPI_HAN_H
#define MPIQUEUES_OPENMPI_HAN_H

#include "layout.h"

/* The communicator whose collectives han runs on `comm`, or 0. `name` is that of `comm`. */
uint64_t ompi_han_owner(const struct ompi *ompi, uint64_t comm, const char *name);

#endif
