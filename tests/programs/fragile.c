/* fragile FILE [THREADS]: make the system calls that a stop would end early, until FILE exists, and count
 * those that did. The main threads make them in turn between collectives; with THREADS each has a thread too.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <unistd.h>

enum { LARGE = 1 << 20, MILLISECONDS = 3 };

static int events, sockets[2], pipe_ends[2], random_bytes, source, early, made;
static char buffer[LARGE];

static int wait_for_events(void)
{
    struct epoll_event event;
    return epoll_wait(events, &event, 1, MILLISECONDS) == 0;
}

static int receive_in_time(void)
{
    return recv(sockets[0], buffer, 1, 0) < 0 && errno == EAGAIN;
}

static int read_much(void)
{
    return read(random_bytes, buffer, LARGE) == LARGE;
}

static int send_a_file(void)
{
    int copy = memfd_create("copy", 0);
    ssize_t size = sendfile(copy, source, &(off_t){0}, LARGE);
    close(copy);
    return size == LARGE;
}

static int write_to_a_slow_pipe(void)
{
    return write(pipe_ends[1], buffer, LARGE / 4) == LARGE / 4;
}

static int (*const calls[])(void) = {wait_for_events, receive_in_time, read_much, send_a_file,
                                     write_to_a_slow_pipe};
enum { CALL_COUNT = sizeof calls / sizeof *calls };

static void make(size_t call)
{
    __atomic_add_fetch(&early, !calls[call](), __ATOMIC_RELAXED);
    __atomic_add_fetch(&made, 1, __ATOMIC_RELAXED);
}

static void *repeat(void *call)
{
    for (;; usleep(10000))
        make((size_t)call);
}

static void *drain(void *unused)
{
    static char sink[LARGE];
    while (read(pipe_ends[0], sink, sizeof sink) != 0)
        usleep(500);
    return unused;
}

int main(int argc, char **argv)
{
    int rank, provided;
    pthread_t thread;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    events = epoll_create1(0);
    random_bytes = open("/dev/urandom", O_RDONLY);
    source = memfd_create("source", 0);
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) || pipe(pipe_ends) || ftruncate(source, LARGE))
        abort();
    struct timeval timeout = {0, MILLISECONDS * 1000L};
    setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    pthread_create(&thread, NULL, drain, NULL);
    for (size_t call = 0; argc > 2 && call < CALL_COUNT; call++)
        pthread_create(&thread, NULL, repeat, (void *)call);
    printf("ready %d %d\n", rank, (int)getpid());
    (void)fflush(stdout);
    for (size_t step = (size_t)rank, done = 0; !done; step++) {
        make(step % CALL_COUNT);
        done = access(argv[1], F_OK) == 0;
        MPI_Allreduce(MPI_IN_PLACE, &done, 1, MPI_UNSIGNED_LONG, MPI_MAX, MPI_COMM_WORLD);
    }
    printf("ended early: %d of %d\n", early, made);
    return MPI_Finalize();
}
