#include "thread.h"
#include <sys/uio.h>
#include <time.h>

void mq_copy_stack(struct mq_sample *sample)
{
    uintptr_t top = sample->thread.registers[MQ_STACK_POINTER];
    struct iovec local = {sample->stack, sizeof sample->stack};
    struct iovec remote = {(void *)top, sizeof sample->stack}; /* NOLINT(performance-*) */
    ssize_t size = process_vm_readv(sample->thread.id, &local, 1, &remote, 1, 0);
    sample->stack_size = size > 0 ? (size_t)size : 0;
}

double mq_now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}
