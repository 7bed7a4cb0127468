#include "sample.h"
#include "pause.h"
#include "timer.h"
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    PERIOD = 20000,          /* Nanoseconds of the thread's CPU time between the timer's interrupts. */
    MOST_IN_KERNEL = 200,    /* Periods that may pass with no sample. Each costs the thread an interrupt. */
    ASLEEP = MQ_RUNNING - 1, /* A result that is no errno. */
};

typedef char proc_text[256];

/* A thread has a folder of its own in /proc, though it is not listed there. */
static int read_proc(pid_t id, const char *name, proc_text text)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%d/%s", (int)id, name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? -1 : read(file, text, sizeof(proc_text) - 1);
    int error = length < 0 ? errno : 0;
    text[length > 0 ? length : 0] = '\0';
    if (file >= 0)
        close(file);
    return error;
}

/* The file holds "running", or else ends with the stack pointer and the program counter. */
static int read_sleeper(struct mq_thread *thread, proc_text text)
{
    int error = read_proc(thread->id, "syscall", text);
    if (error == ENOENT) /* The thread has ended, or this kernel has no such file. */
        return read_proc(thread->id, "stat", text) ? ESRCH : MQ_RUNNING;
    if (error)
        return error;
    const char *last = strrchr(text, ' ');
    const char *before_last = last ? memrchr(text, ' ', (size_t)(last - text)) : NULL;
    if (!before_last)
        return MQ_RUNNING;
    memset(thread->registers, 0, sizeof thread->registers);
    thread->registers[MQ_STACK_POINTER] = strtoull(before_last, NULL, 16);
    thread->registers[MQ_PROGRAM_COUNTER] = strtoull(last, NULL, 16);
    thread->lost = ~(MQ_BIT(MQ_STACK_POINTER) | MQ_BIT(MQ_PROGRAM_COUNTER));
    return thread->registers[MQ_STACK_POINTER] ? 0 : ESRCH; /* A zombie has none. */
}

/* The copy counts only if the thread had no turn on a CPU while it was made. */
int mq_sample_asleep(struct mq_sample *sample)
{
    proc_text call, turns, again;
    pid_t id = sample->thread.id;
    read_proc(id, "schedstat", turns);
    int result = read_sleeper(&sample->thread, call);
    if (result != 0)
        return result;
    mq_copy_stack(sample);
    if (read_proc(id, "syscall", again) || strcmp(call, again) != 0)
        return MQ_RUNNING;
    read_proc(id, "schedstat", again);
    return strcmp(turns, again) == 0 ? 0 : MQ_RUNNING;
}

static int await_sample(struct mq_timer *timer, struct mq_sample *sample, double deadline)
{
    for (;;) {
        proc_text call;
        poll(&(struct pollfd){.fd = timer->file, .events = POLLIN}, 1, 1);
        if (mq_timer_take(timer, sample))
            return 0;
        int result = read_sleeper(&sample->thread, call);
        if (result != MQ_RUNNING)
            return result == 0 ? ASLEEP : result;
        if (mq_timer_elapsed(timer) > (uint64_t)MOST_IN_KERNEL * PERIOD)
            return mq_timer_take(timer, sample) ? 0 : EBUSY;
        if (mq_now() >= deadline)
            return ETIMEDOUT;
    }
}

static int sample_running(struct mq_sample *sample, double deadline)
{
    struct mq_timer timer;
    int result = mq_timer_open(&timer, sample->thread.id, PERIOD);
    if (result == 0)
        result = mq_timer_arm(&timer) ? await_sample(&timer, sample, deadline) : EOPNOTSUPP;
    mq_timer_close(&timer);
    return result;
}

int mq_take_sample(struct mq_sample *sample, enum mq_pausing pausing, double seconds)
{
    double deadline = mq_now() + seconds;
    sample->held = 0;
    sample->stack_size = 0;
    if (pausing == MQ_ALREADY_STOPPED && mq_sample_in_pause(sample, deadline) == 0)
        return 0;
    do {
        int result = mq_sample_asleep(sample);
        if (result == MQ_RUNNING)
            result = sample_running(sample, deadline);
        if (result == EOPNOTSUPP && pausing != MQ_NEVER_PAUSE) {
            result = mq_sample_asleep(sample); /* It may have fallen asleep since. */
            return result == MQ_RUNNING ? mq_sample_in_pause(sample, deadline) : result;
        }
        if (result != ASLEEP)
            return result;
    } while (mq_now() < deadline);
    return ETIMEDOUT;
}
