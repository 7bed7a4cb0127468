/* The calls by which a rank may end, or change how it would. Outside a watched rank they only pass through.
 *
 * A wrapper of a call that can block ends in a jump, so that no stack shows a frame of the tracker's there.
 */
#include "../failures.h"
#include "../last_words.h"
#include "../loader.h"
#include "../signals.h"
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

/* Sanitizers make some of these calls before they are ready. */
#define UNCHECKED __attribute__((no_sanitize("address", "thread", "undefined")))
#define WRAPPER MQT_EXPORT UNCHECKED

#define LIBC_CALLS(X) X(signal) X(sysv_signal) X(pthread_create) X(write) X(writev) X(_exit)
#define DECLARE_NEXT(name) static void *next_##name;
LIBC_CALLS(DECLARE_NEXT)
#define NEXT(name) ((__typeof__(&(name)))next_of(&next_##name, #name))

static UNCHECKED void *next_of(void **known, const char *name)
{
    if (MQT_RARELY(!*known))
        *known = dlsym(RTLD_NEXT, name);
    return *known;
}

/* A signal handler may be the first to make one of the calls, and must not look it up then. */
__attribute__((constructor)) static void find_calls(void)
{
#define FIND_NEXT(name) (void)NEXT(name);
    LIBC_CALLS(FIND_NEXT)
    mqt_next_sigaction(SIGSEGV, NULL, NULL);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,bugprone-reserved-identifier,cert-dcl*) */

WRAPPER int sigaction(int number, const struct sigaction *action, struct sigaction *earlier)
{
    if (mqt_awaits_failure && mqt_guards(number))
        return mqt_sigaction(number, action, earlier);
    return mqt_next_sigaction(number, action, earlier);
}

static sighandler_t set_handler(int number, sighandler_t handler, unsigned flags)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = (int)flags}, earlier;
    return mqt_sigaction(number, &action, &earlier) == 0 ? earlier.sa_handler : SIG_ERR;
}

WRAPPER sighandler_t signal(int number, sighandler_t handler)
{
    if (mqt_guards(number) && handler != SIG_ERR)
        return set_handler(number, handler, SA_RESTART);
    return NEXT(signal)(number, handler);
}

/* It is what `signal` means in strict ISO C. */
WRAPPER sighandler_t __sysv_signal(int number, sighandler_t handler)
{
    if (mqt_guards(number) && handler != SIG_ERR)
        return set_handler(number, handler, SA_RESETHAND | SA_NODEFER);
    return NEXT(sysv_signal)(number, handler);
}

struct start {
    void *(*routine)(void *), *argument;
};

static __attribute__((noinline)) struct start prepare_thread(struct start *given)
{
    struct start start = *given;
    free(given);
    mqt_add_signal_stack();
    return start;
}

static UNCHECKED void *start_thread(void *given)
{
    struct start start = prepare_thread(given);
    return start.routine(start.argument);
}

WRAPPER int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*routine)(void *),
                           void *argument)
{
    struct start *start = mqt_awaits_failure ? malloc(sizeof *start) : NULL;
    if (!start)
        return NEXT(pthread_create)(thread, attributes, routine, argument);
    *start = (struct start){routine, argument};
    int error = NEXT(pthread_create)(thread, attributes, start_thread, start);
    if (error)
        free(start);
    return error;
}

WRAPPER ssize_t write(int descriptor, const void *bytes, size_t size)
{
    if (MQT_RARELY(descriptor == STDERR_FILENO) && mqt_awaits_failure)
        mqt_note_error_output(bytes, size);
    return NEXT(write)(descriptor, bytes, size);
}

WRAPPER ssize_t writev(int descriptor, const struct iovec *pieces, int count)
{
    for (int i = 0; MQT_RARELY(descriptor == STDERR_FILENO) && mqt_awaits_failure && i < count; i++)
        mqt_note_error_output(pieces[i].iov_base, pieces[i].iov_len);
    return NEXT(writev)(descriptor, pieces, count);
}

WRAPPER void _exit(int status)
{
    if (mqt_awaits_failure)
        mqt_exiting(status);
    NEXT(_exit)(status);
    __builtin_unreachable();
}

WRAPPER void _Exit(int status)
{
    _exit(status);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name,bugprone-reserved-identifier,cert-dcl*) */

static int forward(const char *name, mqt_word first, mqt_word second)
{
    enum { SOME_ERROR = 16 };
    int (*next)(mqt_word, mqt_word) = mqt_find_next(name);
    return next ? next(first, second) : SOME_ERROR;
}

static int get_error_handler(const char *name, mqt_word comm, void *handler)
{
    int result = forward(name, comm, (mqt_word)handler);
    if (result == 0)
        mqt_hide_error_handler(comm, handler);
    return result;
}

#define MPI_WRAPPERS(prefix)                                                                                 \
    MQT_EXPORT int prefix##_Abort(mqt_word comm, int status)                                                 \
    {                                                                                                        \
        mqt_give_up("mpi-abort", status);                                                                    \
        return forward(#prefix "_Abort", comm, (mqt_word)status);                                            \
    }                                                                                                        \
    MQT_EXPORT int prefix##_Comm_set_errhandler(mqt_word comm, mqt_word handler)                             \
    {                                                                                                        \
        return forward(#prefix "_Comm_set_errhandler", comm, mqt_error_handler_to_set(handler));             \
    }                                                                                                        \
    MQT_EXPORT int prefix##_Comm_get_errhandler(mqt_word comm, void *handler)                                \
    {                                                                                                        \
        return get_error_handler(#prefix "_Comm_get_errhandler", comm, handler);                             \
    }

MPI_WRAPPERS(MPI)
MPI_WRAPPERS(PMPI)
