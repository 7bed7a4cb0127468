#include "sample.h"
#include "pause.h"
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    PERIOD = 20000,       /* Nanoseconds of the thread's CPU time between the timer's interrupts. */
    MOST_IN_KERNEL = 200, /* Periods that may pass with no sample. Each costs the thread an interrupt. */
    RING = 65536,         /* Room for one sample, and a whole number of pages of any size. */
    RUNNING = -1,         /* A result that is no errno. */
    ASLEEP = -2,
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
        return read_proc(thread->id, "stat", text) ? ESRCH : RUNNING;
    if (error)
        return error;
    const char *last = strrchr(text, ' ');
    const char *before_last = last ? memrchr(text, ' ', (size_t)(last - text)) : NULL;
    if (!before_last)
        return RUNNING;
    memset(thread->registers, 0, sizeof thread->registers);
    thread->registers[MQ_STACK_POINTER] = strtoull(before_last, NULL, 16);
    thread->registers[MQ_PROGRAM_COUNTER] = strtoull(last, NULL, 16);
    thread->lost = ~(MQ_BIT(MQ_STACK_POINTER) | MQ_BIT(MQ_PROGRAM_COUNTER));
    return thread->registers[MQ_STACK_POINTER] ? 0 : ESRCH; /* A zombie has none. */
}

/* The copy counts only if the thread had no turn on a CPU while it was made. */
static int sample_asleep(struct mq_sample *sample)
{
    proc_text call, turns, again;
    pid_t id = sample->thread.id;
    read_proc(id, "schedstat", turns);
    int result = read_sleeper(&sample->thread, call);
    if (result != 0)
        return result;
    mq_copy_stack(sample);
    if (read_proc(id, "syscall", again) || strcmp(call, again) != 0)
        return RUNNING;
    read_proc(id, "schedstat", again);
    return strcmp(turns, again) == 0 ? 0 : RUNNING;
}

/* Where the user may, a thread that is inside the kernel is sampled too, at the system call that it made. */
static int open_event(pid_t id)
{
    struct perf_event_attr event = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof event,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = PERIOD,
        .sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_regs_user = MQ_PERF_MASK,
        .sample_stack_user = MQ_STACK_COPY,
        .wakeup_events = 1,
        .disabled = 1,
        .exclude_hv = 1,
    };
    int file = (int)syscall(SYS_perf_event_open, &event, id, -1, -1, PERF_FLAG_FD_CLOEXEC);
    event.exclude_kernel = 1;
    return file >= 0 ? file : (int)syscall(SYS_perf_event_open, &event, id, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

/* False while the ring is empty. It is new, so the one sample starts it and does not wrap. */
static bool take_record(const struct perf_event_mmap_page *ring, size_t page, struct mq_sample *sample)
{
    const struct {
        struct perf_event_header header;
        uint64_t abi, registers[MQ_REGISTERS], room;
        unsigned char stack[MQ_STACK_COPY];
        uint64_t used;
    } *record = (const void *)((const char *)ring + page);
    if (__atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE) < sizeof *record ||
        record->header.type != PERF_RECORD_SAMPLE || record->header.size != sizeof *record)
        return false;
    for (int i = 0; i < MQ_REGISTERS; i++)
        sample->thread.registers[mq_dwarf_number_of_perf(i)] = record->registers[i];
    sample->thread.lost = 0;
    sample->stack_size = record->used < MQ_STACK_COPY ? record->used : MQ_STACK_COPY;
    memcpy(sample->stack, record->stack, sample->stack_size);
    return true;
}

static int await_record(int event, const struct perf_event_mmap_page *ring, size_t page,
                        struct mq_sample *sample, double deadline)
{
    for (;;) {
        uint64_t cpu_time = 0;
        proc_text call;
        poll(&(struct pollfd){.fd = event, .events = POLLIN}, 1, 1);
        if (take_record(ring, page, sample))
            return 0;
        int result = read_sleeper(&sample->thread, call);
        if (result != RUNNING)
            return result == 0 ? ASLEEP : result;
        if (read(event, &cpu_time, sizeof cpu_time) > 0 && cpu_time > (uint64_t)MOST_IN_KERNEL * PERIOD)
            return take_record(ring, page, sample) ? 0 : EBUSY;
        if (mq_now() >= deadline)
            return ETIMEDOUT;
    }
}

static int sample_running(struct mq_sample *sample, double deadline)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    int event = open_event(sample->thread.id), result = EOPNOTSUPP;
    if (event < 0)
        return errno == ESRCH ? ESRCH : EOPNOTSUPP;
    void *ring = mmap(NULL, page + RING, PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);
    if (ring != MAP_FAILED) {
        if (ioctl(event, PERF_EVENT_IOC_REFRESH, 1) == 0) /* It turns itself off after one sample. */
            result = await_record(event, ring, page, sample, deadline);
        munmap(ring, page + RING);
    }
    close(event);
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
        int result = sample_asleep(sample);
        if (result == RUNNING)
            result = sample_running(sample, deadline);
        if (result == EOPNOTSUPP && pausing != MQ_NEVER_PAUSE) {
            result = sample_asleep(sample); /* It may have fallen asleep since. */
            return result == RUNNING ? mq_sample_in_pause(sample, deadline) : result;
        }
        if (result != ASLEEP)
            return result;
    } while (mq_now() < deadline);
    return ETIMEDOUT;
}
