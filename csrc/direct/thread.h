/* One thread at one moment: its registers, and the top of its stack. */
#ifndef MPIQUEUES_THREAD_H
#define MPIQUEUES_THREAD_H

#include "architecture.h"
#include <stdbool.h>
#include <sys/types.h>

enum { MQ_STACK_COPY = 32768 };

struct mq_thread {
    pid_t id;
    uint64_t lost; /* A bit for each register that is not known. */
    uint64_t registers[MQ_REGISTERS];
};

struct mq_sample {
    struct mq_thread thread;
    double held;       /* Seconds for which it was paused. */
    size_t stack_size; /* Of the copy, which starts at the stack pointer. */
    unsigned char stack[MQ_STACK_COPY];
};

/* From the thread's memory as it is now. The end of the stack may cut the copy short. */
void mq_copy_stack(struct mq_sample *sample);
/* Seconds on a clock that never goes back. */
double mq_now(void);

#endif
