/* The BTLs by which ob1 reaches the peers that it has exchanged messages with, or waits for. */
#ifndef MPIQUEUES_OPENMPI_TRANSPORTS_H
#define MPIQUEUES_OPENMPI_TRANSPORTS_H

#include "layout.h"

/* `record` is ob1's record of a peer on some communicator. */
void ompi_note_contact(struct ompi *ompi, int32_t world_peer, uint64_t record);
/* Puts nothing unless the BTLs of every contact can be read. */
void ompi_put_transports(const struct ompi *ompi);

#endif
