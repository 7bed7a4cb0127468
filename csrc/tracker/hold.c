#include "hold.h"
#include "output.h"
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#define WATCH_VARIABLE "MPIQUEUES_WATCH" /* "SECONDS,PID,HOST": the longest hold, and where `watch` runs. */

enum {
    MARK = S_ISVTX | S_IRUSR | S_IWUSR, /* The mode by which the collector knows the pipe. */
    ARRIVAL_MS = 20000, /* From the start of MPI, the time that a collector may take to come. */
    STEP_MS = 10,
    LONGEST_TEXT = 2048,
    RELEASED = -1,
};

static int reader, writer;
static ino_t inode;
static pid_t rank;
static int64_t opened_at, longest_hold;
static char watch_program[64]; /* A path that exists while `watch` does. Empty if that is on another node. */
static int failing_thread;     /* Or 0, or RELEASED. */
static sigset_t earlier_mask;
static int earlier_errno;

static int64_t nanoseconds(clockid_t clock)
{
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static int64_t now_ms(void)
{
    return nanoseconds(CLOCK_MONOTONIC) / 1000000;
}

bool mqt_is_watched(void)
{
    return getenv(WATCH_VARIABLE);
}

bool mqt_can_hold(void)
{
    return rank && rank == getpid();
}

/* The program may have closed a descriptor, and been given its number for a file of its own. */
static bool is_the_pipe(int descriptor)
{
    struct stat status;
    return fstat(descriptor, &status) == 0 && S_ISFIFO(status.st_mode) && status.st_ino == inode;
}

/* It never blocks, and our own reading end spares us SIGPIPE. */
static void put(const char *bytes, size_t size)
{
    syscall(SYS_write, writer, bytes, size);
}

void mqt_tell_text(const char *field, const char *text)
{
    put(field, strlen(field));
    put("=", 1);
    put(text, strnlen(text, LONGEST_TEXT));
    put("", 1);
}

void mqt_tell_number(const char *field, int64_t number)
{
    mqt_digits digits;
    mqt_tell_text(field, mqt_decimal(digits, (uint64_t)number));
}

static void read_setting(const char *setting)
{
    struct utsname names;
    char *rest = NULL;
    longest_hold = 1000 * (int64_t)strtol(setting, &rest, 10);
    long pid = *rest ? strtol(rest + 1, &rest, 10) : 0;
    if (*rest && uname(&names) == 0 && strcmp(rest + 1, names.nodename) == 0)
        (void)snprintf(watch_program, sizeof watch_program, "/proc/%ld/exe", pid);
}

/* A child's copy of the reading end would keep the rank held. */
static void close_in_child(void)
{
    if (is_the_pipe(reader))
        close(reader);
    if (is_the_pipe(writer))
        close(writer);
}

bool mqt_open_notices(void)
{
    const char *setting = getenv(WATCH_VARIABLE);
    struct stat status;
    int ends[2];
    if (!setting || rank || pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
        return false;
    /* A program that was started without a standard stream must not get the pipe for one. */
    reader = fcntl(ends[0], F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    writer = fcntl(ends[1], F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(ends[0]);
    close(ends[1]);
    if (reader < 0 || fstat(writer, &status) != 0 || fchmod(writer, MARK) != 0) {
        close(reader);
        close(writer);
        return false;
    }
    inode = status.st_ino;
    opened_at = now_ms();
    read_setting(setting);
    rank = getpid();
    pthread_atfork(NULL, NULL, close_in_child);
    mqt_tell_text("started", "");
    return true;
}

static bool has_unread_bytes(void)
{
    int count = 0;
    return ioctl(writer, FIONREAD, &count) == 0 && count > 0;
}

static bool collector_may_come(void)
{
    bool watch_is_gone = *watch_program && access(watch_program, F_OK) != 0 && errno == ENOENT;
    return !watch_is_gone && now_ms() < opened_at + ARRIVAL_MS;
}

static bool was_met; /* A collector had read from the pipe before the failure. */

bool mqt_begin_failure(const char *kind)
{
    int self = (int)syscall(SYS_gettid), other = 0, error = errno;
    if (!mqt_can_hold())
        return false;
    if (!__atomic_compare_exchange_n(&failing_thread, &other, self, false, __ATOMIC_ACQ_REL,
                                     __ATOMIC_ACQUIRE)) {
        while (other != self && __atomic_load_n(&failing_thread, __ATOMIC_ACQUIRE) != RELEASED)
            poll(NULL, 0, 20 * STEP_MS); /* Long enough that the first is also the first to go on. */
        errno = error;
        return false;
    }
    if (!is_the_pipe(reader) || !is_the_pipe(writer)) {
        __atomic_store_n(&failing_thread, RELEASED, __ATOMIC_RELEASE);
        errno = error;
        return false;
    }
    earlier_errno = error;
    was_met = !has_unread_bytes();
    mqt_tell_text("kind", kind);
    mqt_tell_number("time", nanoseconds(CLOCK_REALTIME));
    mqt_tell_number("thread", self);
    return true;
}

void mqt_hold(void)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &earlier_mask);
    mqt_tell_text("held", "");
    close(reader);
    while (!was_met && has_unread_bytes() && collector_may_come())
        poll(NULL, 0, STEP_MS);
    /* A pipe that has no reader left is in error. */
    struct pollfd readers = {.fd = writer};
    for (int64_t end = now_ms() + longest_hold; now_ms() < end && poll(&readers, 1, 100 * STEP_MS) <= 0;)
        continue;
    close(writer);
    pthread_sigmask(SIG_SETMASK, &earlier_mask, NULL);
    __atomic_store_n(&failing_thread, RELEASED, __ATOMIC_RELEASE);
    errno = earlier_errno;
}

void mqt_yield_to_failure(void)
{
    enum { DEATH_MS = 2000 };
    int other = __atomic_load_n(&failing_thread, __ATOMIC_ACQUIRE), error = errno;
    if (other <= 0 || other == (int)syscall(SYS_gettid) || !mqt_can_hold())
        return;
    while (__atomic_load_n(&failing_thread, __ATOMIC_ACQUIRE) != RELEASED)
        poll(NULL, 0, STEP_MS);
    for (int64_t end = now_ms() + DEATH_MS; now_ms() < end;)
        poll(NULL, 0, STEP_MS);
    errno = error;
}

void mqt_tell_finished(void)
{
    if (mqt_can_hold() && is_the_pipe(reader) && is_the_pipe(writer))
        mqt_tell_text("finished", "");
}
