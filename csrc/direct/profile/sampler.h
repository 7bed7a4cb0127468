/* The thread that samples one thread of a process at every tick, in the ways that ../sample.h describes.
 *
 * It wakes once for a tick. It arms the timer of a thread that runs, and goes back to sleep, so that the
 * thread has its CPU again. It unwinds that sample at the next tick. */
#ifndef MPIQUEUES_PROFILE_SAMPLER_H
#define MPIQUEUES_PROFILE_SAMPLER_H

#include "profile.h"

/* Returns 0 or an errno. It ends with the profile or its thread, or when one that is not the main one has
 * slept for long. */
int mq_start_sampler(struct mq_profile *profile, size_t place, pid_t thread);
enum mq_activity mq_activity_of(pid_t thread);

#endif
