#include "timer.h"
#include <errno.h>
#include <linux/perf_event.h>
#include <stddef.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

/* A ring has room for one sample. It is locked memory, of which a user gets 516 KB for each CPU. */
enum { RING = 32768, STACK_COPY = RING - 512 };
_Static_assert((int)STACK_COPY <= (int)MQ_STACK_COPY, "a sample must hold the copy");

/* In nanoseconds. The kernel allows no less than the first. */
enum { SHORTEST_PERIOD = 10000, SHORTEST_PERIOD_RUNNING_ON = 40000 };

struct record {
    struct record_start {
        struct perf_event_header header;
        uint32_t cpu, reserved;
        uint64_t elapsed, abi, registers[MQ_REGISTERS], room;
    } start;
    unsigned char stack[STACK_COPY];
    uint64_t used;
};

static int open_event(pid_t id, uint64_t period, bool sees_kernel)
{
    struct perf_event_attr event = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof event,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = period,
        .sample_type = PERF_SAMPLE_CPU | PERF_SAMPLE_READ | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_regs_user = MQ_PERF_MASK,
        .sample_stack_user = STACK_COPY,
        .wakeup_events = 1,
        .disabled = 1,
        .exclude_kernel = !sees_kernel,
        .exclude_hv = 1,
    };
    return (int)syscall(SYS_perf_event_open, &event, id, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

/* Distributions keep one number through all their fixes, so every release of those two series counts. */
static bool must_run_on(void)
{
    struct utsname system;
    return uname(&system) != 0 || strncmp(system.release, "6.16.", strlen("6.16.")) == 0 ||
           strncmp(system.release, "6.17.", strlen("6.17.")) == 0;
}

static uint64_t allowed_period(const struct mq_timer *timer, uint64_t period)
{
    uint64_t shortest = timer->runs_on ? SHORTEST_PERIOD_RUNNING_ON : SHORTEST_PERIOD;
    return period > shortest ? period : shortest;
}

int mq_timer_open(struct mq_timer *timer, pid_t thread, uint64_t period)
{
    *timer = (struct mq_timer){.page = (size_t)sysconf(_SC_PAGESIZE), .runs_on = must_run_on()};
    timer->ring_size = timer->page > RING ? timer->page : RING;
    timer->period = allowed_period(timer, period);
    timer->file = open_event(thread, timer->period, true);
    timer->sees_kernel = timer->file >= 0;
    if (!timer->sees_kernel)
        timer->file = open_event(thread, timer->period, false);
    if (timer->file < 0) {
        timer->lacks_room = errno == EMFILE || errno == ENFILE || errno == ENOMEM;
        return errno == ESRCH ? ESRCH : EOPNOTSUPP;
    }
    void *ring =
        mmap(NULL, timer->page + timer->ring_size, PROT_READ | PROT_WRITE, MAP_SHARED, timer->file, 0);
    if (ring == MAP_FAILED) {
        timer->lacks_room = errno == EPERM || errno == ENOMEM;
        close(timer->file);
        return EOPNOTSUPP;
    }
    timer->ring = ring;
    return 0;
}

void mq_timer_close(struct mq_timer *timer)
{
    if (!timer->ring)
        return;
    munmap(timer->ring, timer->page + timer->ring_size);
    close(timer->file);
    timer->ring = NULL;
}

bool mq_timer_arm(struct mq_timer *timer)
{
    if (timer->is_armed)
        return true;
    if (timer->runs_on)
        timer->is_armed = ioctl(timer->file, PERF_EVENT_IOC_ENABLE, 0) == 0;
    else
        timer->is_armed = ioctl(timer->file, PERF_EVENT_IOC_REFRESH, 1) == 0; /* For one sample. */
    return timer->is_armed;
}

static void copy_from_ring(const struct mq_timer *timer, uint64_t position, void *bytes, size_t size)
{
    const char *data = (const char *)timer->ring + timer->page;
    size_t offset = position % timer->ring_size, rest = timer->ring_size - offset;
    size_t before_end = size < rest ? size : rest;
    memcpy(bytes, data + offset, before_end);
    memcpy((char *)bytes + before_end, data, size - before_end);
}

static void copy_sample(struct mq_timer *timer, uint64_t position, struct mq_sample *sample)
{
    struct record_start start;
    uint64_t used;
    copy_from_ring(timer, position, &start, sizeof start);
    copy_from_ring(timer, position + offsetof(struct record, used), &used, sizeof used);
    timer->cpu = (int)start.cpu;
    timer->delay = start.elapsed > timer->elapsed ? start.elapsed - timer->elapsed : 0;
    timer->elapsed = start.elapsed;
    for (int i = 0; i < MQ_REGISTERS; i++)
        sample->thread.registers[mq_dwarf_number_of_perf(i)] = start.registers[i];
    sample->thread.lost = 0;
    sample->stack_size = used < STACK_COPY ? used : STACK_COPY;
    copy_from_ring(timer, position + offsetof(struct record, stack), sample->stack, sample->stack_size);
}

bool mq_timer_take(struct mq_timer *timer, struct mq_sample *sample)
{
    uint64_t head = __atomic_load_n(&timer->ring->data_head, __ATOMIC_ACQUIRE);
    bool is_taken = false;
    struct perf_event_header header = {.size = 1};
    for (uint64_t position = timer->ring->data_tail; position < head && header.size;
         position += header.size) {
        copy_from_ring(timer, position, &header, sizeof header);
        if (header.type == PERF_RECORD_SAMPLE && timer->runs_on) {
            ioctl(timer->file, PERF_EVENT_IOC_DISABLE, 0);
            head = __atomic_load_n(&timer->ring->data_head, __ATOMIC_ACQUIRE);
        }
        if (header.type == PERF_RECORD_SAMPLE)
            timer->is_armed = false;
        if (header.type == PERF_RECORD_SAMPLE && header.size == sizeof(struct record)) {
            copy_sample(timer, position, sample);
            is_taken = true;
        }
    }
    __atomic_store_n(&timer->ring->data_tail, head, __ATOMIC_RELEASE);
    if (is_taken && timer->runs_on) /* The time since the sample is no part of the next one's delay. */
        timer->elapsed = mq_timer_elapsed(timer);
    return is_taken;
}

uint64_t mq_timer_elapsed(const struct mq_timer *timer)
{
    uint64_t elapsed = 0;
    return read(timer->file, &elapsed, sizeof elapsed) > 0 ? elapsed : 0;
}

void mq_timer_set_period(struct mq_timer *timer, uint64_t period)
{
    period = allowed_period(timer, period);
    if (period != timer->period && ioctl(timer->file, PERF_EVENT_IOC_PERIOD, &period) == 0)
        timer->period = period;
}
