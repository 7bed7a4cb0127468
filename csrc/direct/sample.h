/* A live thread's registers and stack, taken without disturbing it.
 *
 * Stopping a thread ends some system calls early, and no list of them is whole. So:
 * - Of a thread that sleeps, /proc gives the stack pointer and the program counter, and its memory stays put.
 * - Of one that runs, the kernel takes one sample with perf_event_open, from a timer's interrupt.
 * - Only where perf is forbidden is a running thread paused, and only if the caller allows it. */
#ifndef MPIQUEUES_SAMPLE_H
#define MPIQUEUES_SAMPLE_H

#include "thread.h"

enum mq_pausing {
    MQ_NEVER_PAUSE,
    MQ_PAUSE_WITHOUT_PERF,
    MQ_ALREADY_STOPPED, /* By a signal. ptrace then costs it nothing, and gives all its registers. */
};

/* The caller sets `sample->thread.id`. Returns 0 or an errno, with nothing held:
 *   ESRCH       the thread has ended
 *   ETIMEDOUT   it got no CPU in `seconds`
 *   EBUSY       it keeps running inside the kernel, where we may not sample it
 *   EOPNOTSUPP  it runs, and could only have been paused
 * Any other says why the process may not be read. */
int mq_take_sample(struct mq_sample *sample, enum mq_pausing pausing, double seconds);

/* The first of those ways alone. Returns as above, or MQ_RUNNING if the thread does not sleep. */
enum { MQ_RUNNING = -1 };
int mq_sample_asleep(struct mq_sample *sample);

#endif
