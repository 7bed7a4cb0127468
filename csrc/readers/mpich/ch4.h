/* The requests of the ch4 device. Those of a netmod are only noted here, and read by its own file. */
#ifndef MPIQUEUES_MPICH_CH4_H
#define MPIQUEUES_MPICH_CH4_H

#include "requests.h"
#include "snapshot.h"

/* Completes the entry of a send or a receive. */
enum mpich_outcome mpich_read_ch4(struct mpich *mpich, struct mpich_snapshot *snapshot,
                                  struct mpich_entry *entry);

#endif
