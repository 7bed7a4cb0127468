#include "pause.h"
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MAX_THREADS 65536

static bool is_known(const struct mq_pause *pause, pid_t id)
{
    for (size_t i = 0; i < pause->count; i++)
        if (pause->threads[i].id == id)
            return true;
    return false;
}

static bool has_exited(pid_t pid, pid_t id)
{
    char path[64], text[256] = "";
    (void)snprintf(path, sizeof path, "/proc/%d/task/%d/stat", (int)pid, (int)id);
    FILE *file = fopen(path, "re");
    if (!file)
        return errno == ENOENT || errno == ESRCH;
    const char *name_end = fread(text, 1, sizeof text - 3, file) ? strrchr(text, ')') : NULL;
    (void)fclose(file);
    return !name_end || name_end[2] == 'Z' || name_end[2] == 'X';
}

static int seize(struct mq_pause *pause, pid_t id)
{
    struct mq_thread *threads =
        pause->count < MAX_THREADS ? realloc(pause->threads, (pause->count + 1) * sizeof *threads) : NULL;
    if (!threads)
        return ENOMEM;
    pause->threads = threads;
    bool seized = ptrace(PTRACE_SEIZE, id, NULL, NULL) == 0 && ptrace(PTRACE_INTERRUPT, id, NULL, NULL) == 0;
    int error = errno;
    /* The kernel says EPERM both for a thread that is exiting and for one that has another tracer. */
    if (!seized && (id == pause->pid || (error != ESRCH && !has_exited(pause->pid, id))))
        return error;
    threads[pause->count++] = (struct mq_thread){.id = id, .gone = !seized};
    return 0;
}

static int seize_new_threads(struct mq_pause *pause)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%d/task", (int)pause->pid);
    DIR *folder = opendir(path);
    if (!folder)
        return ESRCH;
    int error = 0;
    for (struct dirent *entry; !error && (entry = readdir(folder));) {
        pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
        if (id > 0 && !is_known(pause, id))
            error = seize(pause, id);
    }
    closedir(folder);
    return error;
}

static void notice_stop(struct mq_thread *thread)
{
    siginfo_t info = {0};
    struct user_regs_struct r = {0};
    struct iovec room = {&r, sizeof r};
    /* WNOWAIT leaves a signal that was being delivered with the thread, in case we are killed. */
    if (waitid(P_PID, (id_t)thread->id, &info, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) != 0)
        thread->gone = errno != EINTR;
    if (!info.si_pid)
        return;
    thread->stopped =
        info.si_code == CLD_TRAPPED && ptrace(PTRACE_GETREGSET, thread->id, (long)NT_PRSTATUS, &room) == 0;
    thread->gone = !thread->stopped;
    if (thread->gone)
        return;
    thread->signal = info.si_status >> 8 ? 0 : info.si_status;
    mq_take_registers(&r, thread->registers);
}

static int wait_for_stops(struct mq_pause *pause)
{
    long nap = 10000;
    for (size_t i = 0; i < pause->count;) {
        struct mq_thread *thread = &pause->threads[i];
        if (!thread->stopped && !thread->gone)
            notice_stop(thread);
        if (thread->stopped || thread->gone) {
            i++;
            continue;
        }
        if (pause->seconds <= 0)
            return ETIMEDOUT;
        nanosleep(&(struct timespec){0, nap}, NULL);
        pause->seconds -= (double)nap / 1e9;
        nap = nap < 1000000 ? nap * 2 : nap;
    }
    return pause->threads[0].gone ? ESRCH : 0;
}

/* Read while the thread is held, so that it counts nothing from before or after. */
static uint64_t run_time(pid_t pid, pid_t id)
{
    char path[64], text[32] = "";
    (void)snprintf(path, sizeof path, "/proc/%d/task/%d/schedstat", (int)pid, (int)id);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return 0;
    ssize_t length = read(file, text, sizeof text - 1);
    close(file);
    return length > 0 ? strtoull(text, NULL, 10) : 0;
}

static void wait_for(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0) {
    }
}

static void *trace(void *argument)
{
    struct mq_pause *pause = argument;
    pause->error = seize(pause, pause->pid);
    /* A thread may start another before it stops. */
    for (size_t seen = 0; !pause->error && seen < pause->count;) {
        seen = pause->count;
        pause->error = seize_new_threads(pause);
        if (!pause->error)
            pause->error = wait_for_stops(pause);
    }
    for (size_t i = 0; !pause->error && i < pause->count; i++)
        pause->threads[i].run_time = run_time(pause->pid, pause->threads[i].id);
    sem_post(&pause->held);
    wait_for(&pause->released);
    /* The main thread, which is the one likely to spin, goes last, or it would take our CPU. */
    for (size_t i = pause->count; i--;)
        if (pause->threads[i].stopped)
            ptrace(PTRACE_DETACH, pause->threads[i].id, NULL, (long)pause->threads[i].signal);
    return NULL;
}

int mq_pause(struct mq_pause *pause, pid_t pid, double seconds)
{
    sigset_t all, suspending;
    *pause = (struct mq_pause){.pid = pid, .seconds = seconds};
    sem_init(&pause->held, 0, 0);
    sem_init(&pause->released, 0, 0);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &pause->mask);
    int error = pthread_create(&pause->tracer, NULL, trace, pause);
    /* Ctrl-Z must wait, or the rank would stay stopped for as long as we do. */
    suspending = pause->mask;
    if (!error) {
        sigaddset(&suspending, SIGTSTP);
        sigaddset(&suspending, SIGTTIN);
        sigaddset(&suspending, SIGTTOU);
    }
    pthread_sigmask(SIG_SETMASK, &suspending, NULL);
    if (error)
        return error;
    wait_for(&pause->held);
    if (pause->error)
        mq_resume(pause);
    return pause->error;
}

void mq_resume(struct mq_pause *pause)
{
    sem_post(&pause->released);
    pthread_join(pause->tracer, NULL);
    pthread_sigmask(SIG_SETMASK, &pause->mask, NULL);
    sem_destroy(&pause->held);
    sem_destroy(&pause->released);
    free(pause->threads);
    pause->threads = NULL;
    pause->count = 0;
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void *trace_one(void *argument)
{
    struct mq_glance *glance = argument;
    struct mq_pause pause = {.pid = glance->id, .seconds = glance->seconds};
    prctl(PR_SET_TIMERSLACK, 1000L); /* By default, each nap would last 50 microseconds longer. */
    int error = seize(&pause, glance->id);
    glance->error = pause.count ? wait_for_stops(&pause) : error;
    if (pause.count && !glance->error) {
        double stopped = now();
        glance->visit(&pause.threads[0], glance->context);
        glance->held = now() - stopped; /* Once it is let go, it may take our CPU. */
        ptrace(PTRACE_DETACH, glance->id, NULL, (long)pause.threads[0].signal);
    }
    free(pause.threads);
    return NULL;
}

int mq_glance(struct mq_glance *glance)
{
    sigset_t all, before;
    pthread_t tracer;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&tracer, NULL, trace_one, glance);
    if (!error)
        pthread_join(tracer, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error ? error : glance->error;
}
