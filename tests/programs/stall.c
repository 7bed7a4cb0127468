/* Preloaded into a rank, this stalls it at a place that tests/stalls.py chooses: in a call of the C library,
 * or in a page fault on a message's buffer.
 *
 * The stall must look like the real thing. So this is built under a name of the C library's, it adds no
 * thread to the rank, and the faults are served by a process apart. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/userfaultfd.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { IDLE, ARMED, STALLED };
enum { PAGE_FAULT = -1 };

/* Shared with the test, which sets `state` last. */
static struct control {
    int state, rank, place, countdown, in_poll;
} * control;
static int rank = -1;
static char *buffers;
static size_t buffers_size;

static int is_chosen(int place)
{
    int armed = ARMED;
    if (!control || __atomic_load_n(&control->state, __ATOMIC_ACQUIRE) != ARMED || control->rank != rank ||
        control->place != place || control->countdown-- > 0)
        return 0;
    return __atomic_compare_exchange_n(&control->state, &armed, STALLED, 0, __ATOMIC_ACQ_REL,
                                       __ATOMIC_ACQUIRE);
}

static inline __attribute__((always_inline)) void wait_for_release(void)
{
    struct timespec nap = {0, 20000000};
    while (__atomic_load_n(&control->state, __ATOMIC_ACQUIRE) == STALLED)
        if (control->in_poll)
            syscall(SYS_ppoll, &(int[2]){-1, 0}, 1, &(struct timespec){0, 20000000}, 0, 0);
        else
            syscall(SYS_futex, &control->state, FUTEX_WAIT, STALLED, &nap);
}

/* tests/stalls.py reads this list. */
/* clang-format off */
#define PLACES(X) \
    X(poll) X(epoll_wait) X(sched_yield) X(usleep) X(nanosleep) X(read) X(write) X(readv) X(writev) \
    X(send) X(recv) X(sendmsg) X(pwrite) X(pwritev) X(fsync) X(close) X(unlink) X(ftruncate) X(munmap) \
    X(flock) X(process_vm_readv) X(process_vm_writev) X(pthread_mutex_lock) X(pthread_spin_lock) \
    X(sem_wait) X(pthread_rwlock_rdlock) X(shmat) X(shmget) X(statfs)
/* clang-format on */

#define NUMBER(name) PLACE_##name,
enum { PLACES(NUMBER) };

#define WRAP(name)                                                                                           \
    long stalling_##name(long a, long b, long c, long d, long e, long f) __asm__(#name);                     \
    long stalling_##name(long a, long b, long c, long d, long e, long f)                                     \
    {                                                                                                        \
        static long (*next)(long, long, long, long, long, long);                                             \
        if (!next)                                                                                           \
            *(void **)&next = dlsym(RTLD_NEXT, #name);                                                       \
        if (is_chosen(PLACE_##name))                                                                         \
            wait_for_release();                                                                              \
        return next(a, b, c, d, e, f);                                                                       \
    }
PLACES(WRAP)

static void serve_faults(int faults)
{
    struct uffd_msg message;
    size_t page = (size_t)getpagesize();
    while (syscall(SYS_read, faults, &message, sizeof message) > 0) {
        if (is_chosen(PAGE_FAULT))
            wait_for_release();
        struct uffdio_range range = {message.arg.pagefault.address / page * page, page};
        if (ioctl(faults, UFFDIO_ZEROPAGE, &(struct uffdio_zeropage){.range = range}) != 0)
            ioctl(faults, UFFDIO_WAKE, &range);
    }
}

/* The program calls this once it is a rank, with whole pages whose contents do not matter to it. Where the
 * user may not handle faults, none stalls. */
void stall_start(int own_rank, void *pages, size_t size)
{
    rank = own_rank;
    control = mmap(NULL, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED,
                   open(getenv("STALL_CONTROL"), O_RDWR), 0);
    int faults = (int)syscall(SYS_userfaultfd, O_CLOEXEC);
    struct uffdio_register range = {.range = {(uintptr_t)pages, size}, .mode = UFFDIO_REGISTER_MODE_MISSING};
    if (ioctl(faults, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}) != 0)
        return;
    madvise(pages, size, MADV_DONTNEED);
    for (size_t offset = 0; offset < size; offset += (size_t)getpagesize())
        ((volatile char *)pages)[offset] = 0;
    if (ioctl(faults, UFFDIO_REGISTER, &range) != 0)
        return;
    if (syscall(SYS_clone, 0, 0, 0, 0, 0) == 0) { /* A fork that runs none of the MPI's handlers. */
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        serve_faults(faults);
        _Exit(0);
    }
    buffers = pages;
    buffers_size = size;
}

/* The program calls this between its phases. One page at each end of its buffers is enough to fault on. */
void stall_between_phases(void)
{
    size_t page = (size_t)getpagesize();
    if (!buffers || control->state != ARMED || control->place != PAGE_FAULT || control->rank != rank)
        return;
    for (size_t offset = 0; offset < buffers_size; offset += buffers_size / 8) {
        madvise(buffers + offset, page, MADV_DONTNEED);
        madvise(buffers + offset + buffers_size / 8 - page, page, MADV_DONTNEED);
    }
}
