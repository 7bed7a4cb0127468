/* Hold every thread of a live process still, in a way that cannot leave it stopped.
 *
 * PTRACE_SEIZE sends no signal, so when the tracer ends, however it ends, the kernel lets the process
 * run on, or leaves it stopped if it already was. The tracer is a thread of its own: a thread in
 * uninterruptible sleep cannot be detached from, but it is let go when its tracer exits. */
#ifndef MPIQUEUES_PAUSE_H
#define MPIQUEUES_PAUSE_H

#include "architecture.h"
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

struct mq_thread {
    pid_t id;
    bool stopped, gone;
    int signal;        /* One that was on its way in, and is handed back. */
    uint64_t run_time; /* Nanoseconds on a CPU; 0 where the kernel does not count them. */
    uint64_t registers[MQ_REGISTERS];
};

struct mq_pause {
    pid_t pid;
    double seconds;
    int error;
    struct mq_thread *threads;
    size_t count;
    pthread_t tracer;
    sem_t held, released;
    sigset_t mask;
};

/* Returns 0, or an errno with nothing held: ETIMEDOUT if a thread did not stop in time.
 * `pause` must stay where it is until `mq_resume`, which the same thread must call. */
int mq_pause(struct mq_pause *pause, pid_t pid, double seconds);
void mq_resume(struct mq_pause *pause);

/* One thread, held only for as long as `visit` takes. The process's other threads run on. */
struct mq_glance {
    pid_t id;
    double seconds; /* How long to wait for it to stop. */
    void (*visit)(const struct mq_thread *thread, void *context);
    void *context;
    int error;
    double held; /* Seconds from when it was seen to have stopped until it was let go. */
};

/* Returns 0 or an errno, with nothing held. `visit` runs in the tracer, while the caller waits. */
int mq_glance(struct mq_glance *glance);

#endif
