/* The thread that samples one thread of a process at every tick, in the ways that ../sample.h describes.
 *
 * It wakes once for a tick. It arms the timer of a thread that runs, and goes back to sleep, so that the
 * thread has its CPU again. It unwinds that sample at the next tick. */
#ifndef MPIQUEUES_PROFILE_SAMPLER_H
#define MPIQUEUES_PROFILE_SAMPLER_H

#include "store.h"

/* Returns 0 or an errno. It ends with the profile or its thread, or when one that is not the main one has
 * slept for long. */
int mq_add_sampler(struct mq_profile *profile, pid_t thread);
/* Starts one for each thread that has none and runs, or `also_sleepers`. Returns how many still have none. */
size_t mq_add_samplers(struct mq_profile *profile, bool also_sleepers);

#endif
