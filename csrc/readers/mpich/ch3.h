/* The requests of the ch3 device, which keep their whole envelope. */
#ifndef MPIQUEUES_MPICH_CH3_H
#define MPIQUEUES_MPICH_CH3_H

#include "requests.h"
#include "snapshot.h"

/* Completes the entry of a send or a receive. */
enum mpich_outcome mpich_read_ch3(struct mpich *mpich, struct mpich_snapshot *snapshot,
                                  struct mpich_entry *entry);

#endif
