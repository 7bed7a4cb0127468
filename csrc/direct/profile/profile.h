/* Sample a process continuously, with no Python in the loop.
 *
 * Its main thread, and each other one while it runs, has a thread of ours to itself: a sampler. That keeps to
 * the CPU of its thread, so the cost to each CPU is the same for any number of ranks and threads. A sampler
 * that blocks, as behind a stuck file system, holds up no other rank's. */
#ifndef MPIQUEUES_PROFILE_PROFILE_H
#define MPIQUEUES_PROFILE_PROFILE_H

#include "store.h"

/* Null, with errno set, if it cannot. The images of `process` must outlast it. */
struct mq_profile *mq_profile_start(const struct mq_process *process, double rate);
/* Waits for the samplers to end. */
void mq_profile_free(struct mq_profile *profile);

#endif
