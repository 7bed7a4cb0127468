/* Everything that the handler reaches is async-signal-safe: system calls, and formatting by hand. */
#include "dump.h"
#include "modules.h"
#include "output.h"
#include "state.h"
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/membarrier.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { KEPT = 2, ATTEMPTS = 3 };
#define FIRST_PID_NAMESPACE 0xEFFFFFFCU /* Its inode, on every Linux. */

struct text {
    size_t length;
    char bytes[PATH_MAX + 256];
};

static struct text stem; /* FOLDER/HOST.PID. or FOLDER/HOST.PID-NAMESPACE. */
static struct sigaction previous;
static int signal_number, busy;
static uint64_t written;

static void add_text(struct text *text, const char *more)
{
    while (*more && text->length < sizeof text->bytes - 1)
        text->bytes[text->length++] = *more++;
    text->bytes[text->length] = '\0';
}

static void add_number(struct text *text, uint64_t number)
{
    mqt_digits digits;
    add_text(text, mqt_decimal(digits, number));
}

/* A line of a word, three numbers and the size of the bytes that follow it. */
static void put_entry(struct mqt_output *output, const char *word, uint64_t a, uint64_t b, uint64_t c,
                      const void *bytes, size_t size)
{
    static struct text line;
    const uint64_t numbers[] = {a, b, c, size};
    line.length = 0;
    add_text(&line, word);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        add_text(&line, " ");
        add_number(&line, numbers[i]);
    }
    add_text(&line, "\n");
    mqt_write(output, line.bytes, line.length);
    mqt_write(output, bytes, size);
}

static uint64_t nanoseconds(clockid_t clock)
{
    struct timespec time;
    return clock_gettime(clock, &time) == 0 ? (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec : 0;
}

static void put_threads(struct mqt_output *output)
{
    static uint64_t entries[512];
    int folder = open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return;
    for (long size; (size = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;)
        for (long offset = 0; offset < size;) {
            const struct dirent64 *entry = (const void *)((const char *)entries + offset);
            unsigned id = 0;
            for (const char *digit = entry->d_name; *digit >= '0' && *digit <= '9'; digit++)
                id = 10 * id + (unsigned)(*digit - '0');
            if (id) /* This is how Linux numbers the clock of a thread's time on a CPU. */
                put_entry(output, "thread", id, nanoseconds((clockid_t)(~id << 3 | 6)), 0, NULL, 0);
            offset += entry->d_reclen;
        }
    close(folder);
}

/* Most processors may show one thread's stores to another in any order. The kernel can put a barrier into
 * every thread at once, which spares each MPI call its own. False if it will not. */
static bool order_stores(void)
{
#if defined(__x86_64__) || defined(__i386__) || defined(__s390x__)
    return true;
#else
    if (syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0)
        return syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) == 0;
    return false;
#endif
}

/* Returns whether the state held still: only the thread that took the signal is stopped. */
static bool put_dump(struct mqt_output *output)
{
    static const char magic[] = "mpiqueues dump 1\n";
    unsigned changes = __atomic_load_n(&mqt_changes, __ATOMIC_ACQUIRE);
    bool is_ordered = order_stores();
    struct mqt_root root = mpiqueues_tracker;
    mqt_write(output, magic, sizeof magic - 1);
    put_entry(output, "process", (uint64_t)getpid(), sizeof(void *), __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__,
              mqt_process->host, strlen(mqt_process->host));
    put_entry(output, "time", nanoseconds(CLOCK_REALTIME), nanoseconds(CLOCK_MONOTONIC), 0, NULL, 0);
    put_threads(output);
    for (const struct mqt_chunk *chunk = mqt_pointer(root.chunks); chunk; chunk = mqt_pointer(chunk->next))
        put_entry(output, "memory", mqt_address(chunk), 0, 0, chunk, (size_t)chunk->used);
    for (const struct mqt_module *module = mqt_modules(); module; module = module->next)
        put_entry(output, "module", module->start, module->size, module->bias, module->path,
                  strlen(module->path));
    is_ordered = is_ordered && order_stores();
    root.blurred = !is_ordered || changes != __atomic_load_n(&mqt_changes, __ATOMIC_ACQUIRE);
    put_entry(output, "root", mqt_address(&mpiqueues_tracker), 0, 0, &root, sizeof root);
    return !root.blurred;
}

static const char *path_of(struct text *path, uint64_t number, const char *suffix)
{
    *path = stem;
    add_number(path, number);
    add_text(path, suffix);
    return path->bytes;
}

static void dump(void)
{
    static struct text partial, whole;
    struct rlimit limit = {0};
    getrlimit(RLIMIT_FSIZE, &limit);
    path_of(&partial, written + 1, ".partial");
    bool failed = false, steady = false;
    for (int attempt = 0; attempt < ATTEMPTS && !failed && !steady; attempt++) {
        unlink(partial.bytes);
        struct mqt_output output = {open(partial.bytes, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600),
                                    limit.rlim_cur, false};
        if (output.descriptor < 0)
            return;
        steady = put_dump(&output);
        failed = close(output.descriptor) != 0 || output.failed;
    }
    if (failed || rename(partial.bytes, path_of(&whole, written + 1, ".mqdump")) != 0)
        unlink(partial.bytes);
    else if (++written > KEPT)
        unlink(path_of(&whole, written - KEPT, ".mqdump"));
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    int error = errno;
    if (!__atomic_exchange_n(&busy, 1, __ATOMIC_ACQUIRE)) {
        dump();
        __atomic_store_n(&busy, 0, __ATOMIC_RELEASE);
    }
    errno = error;
    if (previous.sa_handler == SIG_DFL || previous.sa_handler == SIG_IGN)
        return;
    if (previous.sa_flags & SA_SIGINFO)
        previous.sa_sigaction(number, info, context);
    else
        previous.sa_handler(number);
}

/* A forked child is not a rank. */
static void disarm(void)
{
    struct sigaction current;
    if (sigaction(signal_number, NULL, &current) == 0 && current.sa_sigaction == on_signal)
        sigaction(signal_number, &previous, NULL);
}

void mqt_arm_dump(void)
{
    const char *folder = getenv("MPIQUEUES_DUMP"), *number = getenv("MPIQUEUES_DUMP_SIGNAL");
    if (!folder || !*folder || signal_number)
        return;
    signal_number = number ? (int)strtol(number, NULL, 10) : SIGUSR2;
    add_text(&stem, folder);
    add_text(&stem, "/");
    add_text(&stem, mqt_process->host);
    add_text(&stem, ".");
    add_number(&stem, (uint64_t)getpid());
    struct stat pids; /* Ranks in containers may all have the same pid. */
    if (stat("/proc/self/ns/pid", &pids) == 0 && pids.st_ino != FIRST_PID_NAMESPACE) {
        add_text(&stem, "-");
        add_number(&stem, pids.st_ino);
    }
    add_text(&stem, ".");
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    if (sigaction(signal_number, &action, &previous) == 0)
        pthread_atfork(NULL, NULL, disarm);
}
