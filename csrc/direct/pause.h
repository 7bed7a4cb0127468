/* Hold one thread for just as long as it takes to copy its registers and the top of its stack.
 *
 * A pause ends some system calls early, so sample.h says when one is taken. PTRACE_SEIZE sends no signal:
 * when the tracer ends, however it ends, the kernel lets the thread run on, or leaves it stopped if it
 * already was. The tracer is a thread of its own, since a thread in uninterruptible sleep cannot be detached
 * from, but is let go when its tracer exits. */
#ifndef MPIQUEUES_PAUSE_H
#define MPIQUEUES_PAUSE_H

#include "thread.h"

/* Returns 0 or an errno, with nothing held: ETIMEDOUT if it had not stopped by `deadline`, on `mq_now`. */
int mq_sample_in_pause(struct mq_sample *sample, double deadline);

#endif
