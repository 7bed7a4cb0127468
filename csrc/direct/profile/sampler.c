#include "sampler.h"
#include "../pause.h"
#include "../sample.h"
#include "../timer.h"
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    LONGEST_PERIOD = 320000, /* Of the timer, in nanoseconds. */
    LONG_IN_KERNEL = 500000, /* A loop of short system calls gives a sample sooner than this. */
    REVIEW_TICKS = 8,
    MOST_PENDING = 100,
    DEEP_TICKS = 200, /* For so many after a stack was deeper than its copy, samples are unwound at once. */
    STACK_BYTES = 1 << 19,
};
#define INTERRUPT_SECONDS 5e-6 /* What a thread loses to the timer's interrupt, which we cannot measure. */
#define STOP_AND_WAKE 100e-6   /* Likewise to a pause, with the thread that takes it. */
#define PAUSE_SECONDS 2.0
#define DORMANT_SECONDS 5.0
#define FORGOTTEN_SECONDS 60.0 /* If no records are taken for so long, as after Ctrl-Z, no more are made. */

struct sampler {
    struct mq_profile *profile;
    size_t place;
    pid_t thread;
    int syscall_file, schedstat_file;
    struct mq_timer timer; /* It has no ring where perf is forbidden. */
    int cpu;               /* Its thread's, or -1. */
    bool is_elsewhere;     /* That is outside our cpuset. */
    uint64_t python_thread, python_misses;
    /* The ticks at which it ran, and for which the timer has yet to give a sample. */
    uint64_t pending[MOST_PENDING];
    size_t pending_count;
    char turns[64]; /* Its schedstat when it was last sampled asleep; empty if it has run since. */
    double last_ran;
    int deep_ticks, ticks_to_search;
    /* Since the last review; and the clocks as they were then. */
    int ticks, armings, pauses;
    double held, cpu_time;
    uint64_t timer_elapsed;
    /* The latest sample. */
    struct mq_sample sample;
    struct mq_trace trace;
    struct mq_python_position positions[MQ_DEEPEST_PYTHON];
    size_t python_count;
    struct mq_unwinder unwinder;
};

static int open_proc(pid_t thread, const char *name)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%d/task/%d/%s", (int)thread, (int)thread, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static bool is_wait(long system_call)
{
    static const long waits[] = {
        SYS_futex, SYS_ppoll,  SYS_pselect6,   SYS_epoll_pwait, SYS_rt_sigtimedwait,
#ifdef SYS_poll
        SYS_poll,  SYS_select, SYS_epoll_wait,
#endif
    };
    for (size_t i = 0; i < sizeof waits / sizeof *waits; i++)
        if (waits[i] == system_call)
            return true;
    return false;
}

/* The file holds "running", or else starts with the number of the system call. */
static enum mq_activity read_activity(int syscall_file)
{
    char text[8] = {0};
    if (pread(syscall_file, text, sizeof text - 1, 0) <= 0)
        return MQ_WAITS;
    return text[0] == 'r' ? MQ_RUNS : is_wait(strtol(text, NULL, 10)) ? MQ_WAITS : MQ_SLEEPS;
}

static enum mq_activity activity_of(pid_t thread)
{
    int file = open_proc(thread, "syscall");
    enum mq_activity activity = read_activity(file);
    if (file >= 0)
        close(file);
    return activity;
}

static void add(struct sampler *sampler, uint64_t tick, enum mq_activity activity)
{
    struct mq_record record = {tick, sampler->thread, (uint8_t)activity, (uint8_t)sampler->python_count,
                               (uint16_t)sampler->trace.count};
    mq_profile_add(sampler->profile, &record, sampler->trace.addresses, sampler->positions);
}

/* The thread has hardly run since the first of those ticks, or only in one system call. */
static void add_pending(struct sampler *sampler, enum mq_activity activity)
{
    for (size_t i = 0; i < sampler->pending_count; i++)
        add(sampler, sampler->pending[i], activity);
    sampler->pending_count = 0;
}

static void read_python(struct sampler *sampler)
{
    const struct mq_profile *profile = sampler->profile;
    /* A new thread has no state at first. The search is dear, so it is made ever more rarely. */
    if (profile->has_python && !sampler->python_thread && __builtin_popcountll(++sampler->python_misses) == 1)
        sampler->python_thread = mq_python_thread(&profile->python, sampler->thread, sampler->place == 0);
    if (sampler->python_thread)
        sampler->python_count = mq_python_positions(&profile->python, sampler->python_thread,
                                                    sampler->positions, MQ_DEEPEST_PYTHON);
}

static void keep_to_cpu(struct sampler *sampler)
{
    cpu_set_t cpus;
    if (sampler->cpu == sampler->timer.cpu || sampler->timer.cpu >= CPU_SETSIZE)
        return;
    sampler->cpu = sampler->timer.cpu;
    CPU_ZERO(&cpus);
    CPU_SET(sampler->cpu, &cpus);
    sampler->is_elsewhere = sched_setaffinity(0, sizeof cpus, &cpus) != 0;
    /* It would stay on the one CPU of the sampler that started it. */
    if (sampler->is_elsewhere && sched_getaffinity(getpid(), sizeof cpus, &cpus) == 0)
        sched_setaffinity(0, sizeof cpus, &cpus);
}

/* A sample that no tick waits for was taken as the thread woke, and is dropped. */
static void collect(struct sampler *sampler, bool is_fresh)
{
    if (!sampler->timer.is_armed || !mq_timer_take(&sampler->timer, &sampler->sample) ||
        !sampler->pending_count)
        return;
    mq_trace(&sampler->unwinder, &sampler->sample, is_fresh, &sampler->trace);
    if (sampler->trace.is_deep)
        sampler->deep_ticks = DEEP_TICKS;
    bool was_in_kernel = !sampler->timer.sees_kernel && sampler->timer.delay > LONG_IN_KERNEL;
    add_pending(sampler, was_in_kernel ? MQ_RUNS_IN_KERNEL : MQ_RUNS);
    keep_to_cpu(sampler);
}

/* Returns as `mq_sample_asleep`. A thread that has had no turn since the last tick is where it was. */
static int sample_asleep(struct sampler *sampler, uint64_t tick, enum mq_activity activity)
{
    char turns[sizeof sampler->turns] = {0};
    bool has_turns = pread(sampler->schedstat_file, turns, sizeof turns - 1, 0) > 0 && turns[0] != '0';
    if (!has_turns || strcmp(turns, sampler->turns) != 0) {
        int result = mq_sample_asleep(&sampler->sample);
        if (result != 0)
            return result;
        read_python(sampler);
        mq_trace(&sampler->unwinder, &sampler->sample, true, &sampler->trace);
        memcpy(sampler->turns, turns, sizeof turns);
        sampler->last_ran = has_turns ? mq_now() : sampler->last_ran;
    }
    add_pending(sampler, MQ_RUNS);
    add(sampler, tick, activity);
    return 0;
}

static int sample_in_pause(struct sampler *sampler, uint64_t tick)
{
    read_python(sampler);
    int error = mq_sample_in_pause(&sampler->sample, mq_now() + PAUSE_SECONDS);
    if (error)
        return error == ETIMEDOUT ? 0 : error;
    sampler->pauses++;
    sampler->held += sampler->sample.held;
    mq_trace(&sampler->unwinder, &sampler->sample, true, &sampler->trace);
    add(sampler, tick, MQ_RUNS);
    return 0;
}

/* Python's frames are not on the stack, so they are read now, while we have the thread's CPU. The timer takes
 * the stack a period later. */
static int sample_running(struct sampler *sampler, uint64_t tick)
{
    sampler->turns[0] = '\0';
    sampler->last_ran = mq_now();
    if (!sampler->timer.ring)
        return sample_in_pause(sampler, tick);
    if (sampler->pending_count == MOST_PENDING) {
        sampler->trace.count = 0;
        if (sampler->timer.period == LONGEST_PERIOD) /* It runs in the kernel. Otherwise it gets no CPU. */
            add_pending(sampler, MQ_RUNS_IN_KERNEL);
        sampler->pending_count = 0;
    }
    if (!sampler->pending_count)
        read_python(sampler);
    sampler->pending[sampler->pending_count++] = tick;
    sampler->armings++;
    return mq_timer_arm(&sampler->timer) ? 0 : ESRCH;
}

/* What lies beyond the copy of a stack must be read before the thread has gone on, and a timer that runs on
 * must be turned off. Other samples can wait for the next tick. */
static void collect_if_urgent(struct sampler *sampler, uint64_t coming_tick)
{
    if (sampler->deep_ticks && sampler->pending_count)
        sampler->deep_ticks--;
    else if (!sampler->timer.runs_on || !sampler->timer.is_armed)
        return;
    /* The first wake may be that of an earlier sample, which was collected without one. */
    for (int wakes = 0; wakes < 2 && sampler->timer.is_armed; wakes++) {
        struct timespec rest = mq_time_until(&sampler->profile->ticks, coming_tick);
        if (ppoll(&(struct pollfd){.fd = sampler->timer.file, .events = POLLIN}, 1, &rest, NULL) <= 0)
            return;
        collect(sampler, true);
    }
}

/* Interrupts take no sample while the thread is inside the kernel, so there they must come less often.
 * Returns how many there have been. */
static double adjust_period(struct sampler *sampler)
{
    enum { FEW = 8, MANY = 24 }; /* For each tick. */
    if (!sampler->armings || (sampler->timer.sees_kernel && !sampler->timer.runs_on))
        return sampler->armings;
    uint64_t elapsed = mq_timer_elapsed(&sampler->timer), period = sampler->timer.period;
    uint64_t interrupts = elapsed > sampler->timer_elapsed ? (elapsed - sampler->timer_elapsed) / period : 0;
    uint64_t each = interrupts / (uint64_t)sampler->armings;
    sampler->timer_elapsed = elapsed;
    if (each < FEW)
        period /= 2;
    for (; each > MANY && period < LONGEST_PERIOD; each /= 2)
        period *= 2;
    mq_timer_set_period(&sampler->timer, period);
    return (double)interrupts;
}

static double own_cpu_time(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void review(struct sampler *sampler)
{
    double lost =
        adjust_period(sampler) * INTERRUPT_SECONDS + sampler->pauses * STOP_AND_WAKE + sampler->held;
    double before = sampler->cpu_time;
    sampler->cpu_time = own_cpu_time();
    struct mq_charge charge = {.cpu = sampler->cpu, .cost = lost, .held = sampler->held};
    if (sampler->is_elsewhere)
        charge.elsewhere = sampler->cpu_time - before;
    else /* The CPU of a thread that sleeps is free. */
        charge.cost += (sampler->cpu_time - before) * (sampler->armings + sampler->pauses) / sampler->ticks;
    mq_profile_charge(sampler->profile, sampler->place, charge);
    sampler->ticks = sampler->armings = sampler->pauses = 0;
    sampler->held = 0;
}

/* A main thread that waits may be waiting for a new one. Each thread that is passed over makes a search
 * dearer. */
static void find_threads(struct sampler *sampler, bool is_waiting)
{
    enum { TICKS_APART = 64, THREADS_FOR_A_STEP = 4 };
    sampler->ticks_to_search -= is_waiting ? TICKS_APART : 1;
    if (sampler->ticks_to_search > 0)
        return;
    int passed_over = (int)mq_add_samplers(sampler->profile, is_waiting);
    sampler->ticks_to_search = TICKS_APART * (1 + passed_over / THREADS_FOR_A_STEP);
}

static int sample(struct sampler *sampler, uint64_t tick)
{
    if (sampler->timer.lacks_room) /* Any other sampler keeps its place until it is dormant, and so rests. */
        return sampler->place == 0 ? ENOMEM : 0;
    collect(sampler, false);
    if (mq_now() - sampler->profile->taken_at > FORGOTTEN_SECONDS)
        return 0;
    enum mq_activity activity = read_activity(sampler->syscall_file);
    int result = activity == MQ_RUNS ? MQ_RUNNING : sample_asleep(sampler, tick, activity);
    if (result == MQ_RUNNING)
        result = sample_running(sampler, tick);
    if (++sampler->ticks == REVIEW_TICKS || sampler->pauses)
        review(sampler);
    if (sampler->place == 0)
        find_threads(sampler, activity == MQ_WAITS);
    return result;
}

/* A sampler that had to wait for its CPU would find its thread where that gives the CPU up. From Linux 6.12
 * on, a short slice gets it the CPU at once; most earlier kernels give that to any thread that has slept. */
static void wake_promptly(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t slice, deadline, period;
    } attributes = {.size = sizeof attributes, .nice = getpriority(PRIO_PROCESS, 0), .slice = 100000};
    syscall(SYS_sched_setattr, 0, &attributes, 0);
    prctl(PR_SET_TIMERSLACK, 1L);
}

/* A look at the queues needs a timer too, and pauses the thread if it gets none. So one is left for that. */
static void open_timer(struct sampler *sampler)
{
    struct mq_timer spare = {0};
    if (mq_timer_open(&sampler->timer, sampler->thread, 0) == 0)
        mq_timer_open(&spare, sampler->thread, 0);
    mq_timer_close(&spare);
    sampler->timer.lacks_room |= spare.lacks_room;
    if (sampler->timer.lacks_room) {
        mq_timer_close(&sampler->timer);
        mq_profile_lack_room(sampler->profile);
    }
}

static uint64_t next_tick(const struct sampler *sampler, uint64_t latest)
{
    const struct mq_profile *profile = sampler->profile;
    bool pauses = !sampler->timer.ring && !sampler->timer.lacks_room;
    return mq_next_tick(&profile->ticks, latest, pauses ? profile->stride_with_pauses : profile->stride);
}

static void prepare(struct sampler *sampler)
{
    struct mq_profile *profile = sampler->profile;
    wake_promptly();
    sampler->sample.thread.id = sampler->thread;
    sampler->syscall_file = open_proc(sampler->thread, "syscall");
    sampler->schedstat_file = open_proc(sampler->thread, "schedstat");
    sampler->cpu = -1;
    open_timer(sampler);
    mq_unwinder_start(&sampler->unwinder, &profile->process, &profile->libdw);
    sampler->last_ran = mq_now();
    sampler->cpu_time = own_cpu_time();
}

static void *run(void *argument)
{
    struct sampler *sampler = argument;
    struct mq_profile *profile = sampler->profile;
    prepare(sampler);
    int error = 0;
    uint64_t tick = next_tick(sampler, 0);
    while (!error && !profile->is_ending) {
        if (sampler->place != 0 && mq_now() - sampler->last_ran > DORMANT_SECONDS)
            break;
        if (mq_await_tick(&profile->ticks, tick)) {
            error = sample(sampler, tick);
            tick = next_tick(sampler, tick);
            collect_if_urgent(sampler, tick);
        } else {
            collect(sampler, false); /* The next tick is far off. */
        }
        profile->samplers[sampler->place].unfinished = sampler->pending_count ? sampler->pending[0] : tick;
    }
    mq_timer_close(&sampler->timer);
    close(sampler->syscall_file);
    close(sampler->schedstat_file);
    size_t place = sampler->place;
    free(sampler);
    mq_profile_leave(profile, place, error);
    return NULL;
}

static int start_sampler(struct mq_profile *profile, size_t place, pid_t thread)
{
    struct sampler *sampler = calloc(1, sizeof *sampler);
    if (!sampler)
        return ENOMEM;
    sampler->profile = profile;
    sampler->place = place;
    sampler->thread = thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before); /* The new thread takes no signal. */
    pthread_t started;
    int error = pthread_create(&started, &attributes, run, sampler);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    if (error)
        free(sampler);
    return error;
}

/* Under the lock. MQ_MOST_THREADS if there is none. */
static size_t place_of(const struct mq_profile *profile, pid_t thread)
{
    size_t place = 0;
    while (place < MQ_MOST_THREADS && profile->samplers[place].thread != thread)
        place++;
    return place;
}

static bool has_sampler(struct mq_profile *profile, pid_t thread)
{
    pthread_mutex_lock(&profile->lock);
    size_t place = place_of(profile, thread);
    pthread_mutex_unlock(&profile->lock);
    return place < MQ_MOST_THREADS;
}

int mq_add_sampler(struct mq_profile *profile, pid_t thread)
{
    pthread_mutex_lock(&profile->lock);
    size_t place = place_of(profile, 0);
    int error = place < MQ_MOST_THREADS ? start_sampler(profile, place, thread) : EAGAIN;
    if (!error)
        profile->samplers[place].thread = thread;
    else
        profile->harvest.lacks_room = true;
    pthread_mutex_unlock(&profile->lock);
    return error;
}

size_t mq_add_samplers(struct mq_profile *profile, bool also_sleepers)
{
    char path[32];
    size_t passed_over = 0;
    (void)snprintf(path, sizeof path, "/proc/%d/task", (int)profile->process.pid);
    DIR *folder = opendir(path);
    if (!folder)
        return 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
        if (!thread || has_sampler(profile, thread))
            continue;
        enum mq_activity activity = activity_of(thread);
        bool is_wanted = activity == MQ_RUNS || (activity == MQ_SLEEPS && also_sleepers);
        if (!is_wanted || mq_add_sampler(profile, thread) != 0)
            passed_over++;
    }
    closedir(folder);
    return passed_over;
}
