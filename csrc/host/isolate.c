#include "isolate.h"
#include "io.h"
#include "wire.h"
#include <errno.h>
#include <fcntl.h>
#include <linux/memfd.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define TICK_MS 50
/* The target's own time is limited too, more loosely, or a library could keep it busy for ever. */
#define TARGET_PATIENCE 10

struct link {
    int socket;
    const struct mq_target *target;
    double patience, deadline;
    enum mq_ending ending;
};

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static bool wait_until_ready(struct link *link, short events)
{
    for (;;) {
        double start = now();
        int ready = poll(&(struct pollfd){link->socket, events, 0}, 1, TICK_MS);
        double end = now();
        link->patience -= end - start;
        if (link->target->cancelled(link->target->context))
            link->ending = MQ_CANCELLED;
        else if (link->patience < 0 || end > link->deadline)
            link->ending = MQ_TIMED_OUT;
        if (ready > 0 || link->ending != MQ_EXITED)
            return link->ending == MQ_EXITED;
    }
}

static bool transfer(struct link *link, short direction, const void *bytes, size_t size)
{
    bool wait = direction == POLLIN;
    for (size_t done = 0; done < size; wait = true) {
        if (wait && !wait_until_ready(link, direction))
            return false;
        char *rest = (char *)bytes + done;
        ssize_t count = direction == POLLIN
                            ? recv(link->socket, rest, size - done, MSG_DONTWAIT)
                            : send(link->socket, rest, size - done, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR))
            return false;
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}

static bool answer(const struct mq_target *target, struct mq_request *request, struct mq_reply *reply)
{
    request->name[MQ_MAX_NAME - 1] = '\0';
    reply->size = 0;
    if (request->kind == MQ_WIRE_READ && request->size <= MQ_MAX_TRANSFER) {
        if (request->size && target->read(target->context, request->address, request->size, reply->bytes))
            reply->size = request->size;
    } else if (request->kind == MQ_WIRE_SYMBOL) {
        if (target->symbol(target->context, request->name, (uint64_t *)(void *)reply->bytes))
            reply->size = sizeof(uint64_t);
    } else if (request->kind == MQ_WIRE_LAYOUT) {
        reply->size = target->layout(target->context, request->name, reply->bytes);
    } else {
        return false;
    }
    return true;
}

static void serve(struct link *link, struct mq_reply *reply)
{
    struct mq_request request = {0};
    while (transfer(link, POLLIN, &request, sizeof request)) {
        if (!answer(link->target, &request, reply))
            link->ending = MQ_GARBLED;
        if (link->ending != MQ_EXITED ||
            !transfer(link, POLLOUT, reply, sizeof reply->size + (size_t)reply->size))
            return;
    }
}

static int spawn(const struct mq_isolation *isolation, int socket, int report_file, pid_t *pid)
{
    /* Copies above the worker's numbers, so that neither is overwritten before it is moved. */
    int high_socket = fcntl(socket, F_DUPFD_CLOEXEC, MQ_WORKER_REPORT + 1);
    int high_report = fcntl(report_file, F_DUPFD_CLOEXEC, MQ_WORKER_REPORT + 1);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (!isolation->show_prints)
        posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, high_socket, MQ_WORKER_SOCKET);
    posix_spawn_file_actions_adddup2(&actions, high_report, MQ_WORKER_REPORT);

    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);

    char *const arguments[] = {(char *)isolation->worker, NULL};
    int error = high_socket < 0 || high_report < 0
                    ? EMFILE
                    : posix_spawn(pid, isolation->worker, &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    close(high_socket);
    close(high_report);
    return error;
}

/* The socket closes only when the exit status is already fixed, so the signal cannot change it. */
static int reap(pid_t pid)
{
    int status = 0;
    kill(-pid, SIGKILL);
    kill(pid, SIGKILL);
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR) {
    }
    return status;
}

/* This thread and the worker only ever take turns, and waking another CPU for each turn can cost ten times
 * what the turn does. The worker inherits the choice. Returns whether `allowed` must be restored. */
static bool stay_on_this_cpu(cpu_set_t *allowed)
{
    cpu_set_t one;
    int cpu = sched_getcpu();
    if (cpu < 0 || sched_getaffinity(0, sizeof *allowed, allowed) != 0)
        return false;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    return sched_setaffinity(0, sizeof one, &one) == 0;
}

static enum mq_ending run_worker(const struct mq_isolation *isolation, const struct mq_plan *plan,
                                 const mqsx_question *questions, const struct mq_target *target,
                                 int report_file, int *detail)
{
    int ends[2];
    pid_t pid = 0;
    struct mq_reply *reply = malloc(sizeof *reply);
    if (!reply || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        *detail = errno;
        free(reply);
        return MQ_NOT_STARTED;
    }
    struct link link = {ends[0], target, isolation->seconds, now() + TARGET_PATIENCE * isolation->seconds,
                        MQ_EXITED};
    cpu_set_t allowed;
    bool is_pinned = stay_on_this_cpu(&allowed);
    *detail = spawn(isolation, ends[1], report_file, &pid);
    close(ends[1]);
    if (*detail) {
        link.ending = MQ_NOT_STARTED;
    } else {
        if (transfer(&link, POLLOUT, plan, sizeof *plan) &&
            transfer(&link, POLLOUT, questions, plan->question_count * sizeof *questions))
            serve(&link, reply);
        int status = reap(pid);
        if (link.ending == MQ_EXITED && WIFSIGNALED(status))
            link.ending = MQ_SIGNALLED;
        *detail = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status);
    }
    if (is_pinned)
        (void)sched_setaffinity(0, sizeof allowed, &allowed);
    close(ends[0]);
    free(reply);
    return link.ending;
}

static bool read_back(int file, struct mq_buffer *text)
{
    off_t size = lseek(file, 0, SEEK_END);
    if (size < 0 || lseek(file, 0, SEEK_SET) != 0)
        return false;
    text->length = text->capacity = (size_t)size < MQ_MAX_REPORT ? (size_t)size : MQ_MAX_REPORT;
    text->bytes = malloc(text->length + 1);
    return text->bytes && mq_read_all(file, text->bytes, text->length);
}

enum mq_ending mq_walk_isolated(const struct mq_isolation *isolation, const struct mq_plan *plan,
                                const mqsx_question *questions, const struct mq_target *target,
                                struct mq_report *report, int *detail)
{
    int file = (int)syscall(SYS_memfd_create, "mpiqueues", MFD_CLOEXEC);
    if (file < 0) /* Some sandboxes forbid that call. */
        file = open(P_tmpdir, O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file < 0) {
        *detail = errno;
        return MQ_NOT_STARTED;
    }
    enum mq_ending ending = run_worker(isolation, plan, questions, target, file, detail);
    if (!read_back(file, &report->text))
        report->text.length = 0;
    close(file);
    return ending;
}
