/* Find the user's call behind a language binding. */
#ifndef MPIQUEUES_TRACKER_SITES_H
#define MPIQUEUES_TRACKER_SITES_H

#include "state.h"

/* The first return address in the user's code above `caller`, or 0. `frame` is the caller's stack pointer.
 * Not to be called under the lock. */
uintptr_t mqt_user_site(struct mqt_thread *thread, uintptr_t caller, uintptr_t frame);

#endif
