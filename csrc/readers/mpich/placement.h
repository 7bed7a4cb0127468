/* Put each operation in the program's communicator, with its peer as a rank there and in the world. */
#ifndef MPIQUEUES_MPICH_PLACEMENT_H
#define MPIQUEUES_MPICH_PLACEMENT_H

#include "snapshot.h"

/* Sets `listed_in` for each entry that is to be listed. */
void mpich_place_entries(struct mpich *mpich, struct mpich_snapshot *snapshot);

#endif
