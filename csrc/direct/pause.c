#include "pause.h"
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>

/* A thread can have only one tracer, so those of ours that want the same one take turns. */
enum { TURNS = 64 };
static pthread_mutex_t turns[TURNS] = {[0 ... TURNS - 1] = PTHREAD_MUTEX_INITIALIZER};

struct pause {
    struct mq_sample *sample;
    double deadline;
    int error;
};

/* `signal` is one that was on its way in, and must be handed back. */
static int wait_for_stop(pid_t id, double deadline, int *signal)
{
    enum { FIRST_NAP = 10000, LONGEST_NAP = 1000000 }; /* Nanoseconds. */
    for (long nap = FIRST_NAP;; nap = nap < LONGEST_NAP ? nap * 2 : nap) {
        siginfo_t info = {0};
        /* WNOWAIT leaves that signal with the thread, in case we are killed. */
        if (waitid(P_PID, (id_t)id, &info, WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL) != 0)
            return ESRCH;
        if (info.si_pid) {
            *signal = info.si_status >> 8 ? 0 : info.si_status;
            return info.si_code == CLD_TRAPPED ? 0 : ESRCH;
        }
        if (mq_now() >= deadline)
            return ETIMEDOUT;
        nanosleep(&(struct timespec){0, nap}, NULL);
    }
}

static int hold_and_copy(struct mq_sample *sample, double deadline)
{
    pid_t id = sample->thread.id;
    if (ptrace(PTRACE_SEIZE, id, NULL, NULL) != 0 || ptrace(PTRACE_INTERRUPT, id, NULL, NULL) != 0)
        return errno;
    int signal = 0, error = wait_for_stop(id, deadline, &signal);
    if (error)
        return error;
    double stopped = mq_now();
    struct user_regs_struct registers = {0};
    if (ptrace(PTRACE_GETREGSET, id, (long)NT_PRSTATUS, &(struct iovec){&registers, sizeof registers}) != 0)
        return errno;
    mq_take_registers(&registers, sample->thread.registers);
    sample->thread.lost = 0;
    mq_copy_stack(sample);
    sample->held = mq_now() - stopped; /* Once it is let go, it may take our CPU. */
    ptrace(PTRACE_DETACH, id, NULL, (long)signal);
    return 0;
}

static void *trace(void *argument)
{
    struct pause *pause = argument;
    prctl(PR_SET_TIMERSLACK, 1000L); /* By default, each nap would last 50 microseconds longer. */
    pause->error = hold_and_copy(pause->sample, pause->deadline);
    return NULL;
}

int mq_sample_in_pause(struct mq_sample *sample, double deadline)
{
    struct pause pause = {.sample = sample, .deadline = deadline};
    sigset_t all, before;
    pthread_t tracer;
    /* Ctrl-Z must wait, or the thread would stay stopped for as long as we do. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_mutex_t *turn = &turns[sample->thread.id % TURNS];
    pthread_mutex_lock(turn);
    int error = pthread_create(&tracer, NULL, trace, &pause);
    if (!error)
        pthread_join(tracer, NULL);
    pthread_mutex_unlock(turn);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error ? error : pause.error;
}
