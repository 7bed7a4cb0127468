/* A perf event that takes one sample of a running thread each time that it is armed.
 *
 * The kernel takes the sample from a timer's interrupt, once the thread has run for a period. Unless the user
 * may profile the kernel, an interrupt that finds the thread there takes none, and the timer runs on.
 *
 * A timer that turns itself off can freeze the whole machine under Linux 6.16 and 6.17, whose interrupt then
 * waits for its own end (kernel commit 18dbcbfabfff, mended by eb3182ef0405). There it runs on, with a longer
 * period, until its sample is taken. */
#ifndef MPIQUEUES_TIMER_H
#define MPIQUEUES_TIMER_H

#include "thread.h"

struct mq_timer {
    int file; /* It becomes readable when there is a sample. */
    struct perf_event_mmap_page *ring;
    size_t page, ring_size;
    bool sees_kernel; /* A thread that is inside it is sampled too, at the system call that it made. */
    bool runs_on;     /* After its sample, which must therefore be taken at once. */
    bool is_armed;
    bool lacks_room; /* It failed to open for want of locked memory or a file, though perf is allowed. */
    uint64_t period;
    /* Of the latest sample: where it was taken, `mq_timer_elapsed` then, and how much of that it took. */
    int cpu;
    uint64_t elapsed, delay;
};

/* `period` is in nanoseconds. Returns 0, ESRCH if the thread has ended, or EOPNOTSUPP. */
int mq_timer_open(struct mq_timer *timer, pid_t thread, uint64_t period);
void mq_timer_close(struct mq_timer *timer);
bool mq_timer_arm(struct mq_timer *timer);
/* False while there is no sample. It makes no system call, unless the timer `runs_on`. */
bool mq_timer_take(struct mq_timer *timer, struct mq_sample *sample);
/* The nanoseconds for which the thread has run while the timer was armed. */
uint64_t mq_timer_elapsed(const struct mq_timer *timer);
/* It gets the shortest that it can have, if `period` is less. */
void mq_timer_set_period(struct mq_timer *timer, uint64_t period);

#endif
