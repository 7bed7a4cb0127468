/* Rank 0 blocks in one call after another, each written in another way. Rank 1 stops itself before it makes
 * the matching call, and goes on at SIGCONT. Rank 0 prints "case NAME FUNCTION FIELD=VALUE..." before each.
 */
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define APART __attribute__((noipa))
#define IGNORE MPI_STATUS_IGNORE
#define HANDLE(handle)                                                                                       \
    (sizeof(handle) == 4 ? (unsigned)(uintptr_t)(handle) : (unsigned long)(uintptr_t)(handle))
/* In one write, or the other rank's output could land before the end of the line. */
#define SAY(format, ...) dprintf(STDOUT_FILENO, format "\n", ##__VA_ARGS__)

struct link {
    int peer, tag;
    MPI_Comm comm;
};

enum { LARGE = 1 << 20 };
int rank, size, global_tag, neighbours[4], data[4], sum[4], large[LARGE];
volatile int sink;
MPI_Comm global_comm;

APART void constants(int peer, int tag, MPI_Comm comm)
{
    MPI_Recv(data, 2, MPI_INT, 1, 77, MPI_COMM_WORLD, IGNORE);
    sink = 0;
}

APART void kept(int peer, int tag, MPI_Comm comm)
{
    for (int i = 0; i < size - 1; i++)
        MPI_Recv(data, 2, MPI_INT, peer, tag + i, comm, IGNORE);
}

APART void dead(int peer, int tag, MPI_Comm comm)
{
    int buffer[2];
    MPI_Status status;
    MPI_Recv(buffer, 2, MPI_INT, peer, tag, comm, &status);
    sink = buffer[0];
}

/* Its own parameters are in the registers of other arguments of MPI_Recv. */
APART void last_call(void *buffer, int count, MPI_Datatype type, int tag, int peer, MPI_Comm comm,
                     MPI_Status *status)
{
    MPI_Recv(buffer, count, type, peer, tag, comm, status);
}

APART void tail(int peer, int tag, MPI_Comm comm)
{
    last_call(data, 2, MPI_INT, tag, peer, comm, IGNORE);
    sink = peer + tag;
}

APART void globals(int peer, int tag, MPI_Comm comm)
{
    global_tag = tag, global_comm = comm, neighbours[rank + 2] = peer;
    getpid();
    MPI_Recv(data, 2, MPI_INT, neighbours[rank + 2], global_tag, global_comm, IGNORE);
    sink = 0;
}

APART void through_link(struct link *link)
{
    MPI_Recv(data, 2, MPI_INT, link->peer, link->tag, link->comm, IGNORE);
    link->tag++;
}

APART void heap(int peer, int tag, MPI_Comm comm)
{
    struct link *link = (struct link *)malloc(sizeof *link);
    link->peer = peer, link->tag = tag, link->comm = comm;
    through_link(link);
    free(link);
}

APART void ring(int peer, int tag, MPI_Comm comm)
{
    MPI_Recv(data, 2, MPI_INT, (rank + 1) % size, tag, comm, IGNORE);
    sink = tag;
}

APART void branch(int peer, int tag, MPI_Comm comm)
{
    int chosen = 5;
    if (rank == 0)
        chosen = tag, getpid();
    MPI_Recv(data, 2, MPI_INT, peer, chosen, comm, IGNORE);
    sink = chosen;
}

/* Only the table leads past the assignment. */
APART void table(int peer, int tag, MPI_Comm comm)
{
    switch (rank + 2) {
    case 0:
        sink = 3; /* fall through */
    case 1:
        tag = 5, sink = 4; /* fall through */
    case 2:
        MPI_Recv(data, 2, MPI_INT, peer, tag, comm, IGNORE); /* fall through */
    case 3:
        sink = 6; /* fall through */
    case 4:
        sink = 7; /* fall through */
    case 5:
        sink = 8;
    }
    sink = tag;
}

APART __attribute__((cold)) void seldom(void)
{
    sink = 1;
}

APART void cold(int peer, int tag, MPI_Comm comm)
{
    int chosen = 5;
    if (rank == 0)
        seldom(), chosen = tag;
    MPI_Recv(data, 2, MPI_INT, peer, chosen, comm, IGNORE);
    sink = chosen;
}

APART void change(int *tag, int value)
{
    *tag = value;
}

APART void aliased(int peer, int tag, MPI_Comm comm)
{
    int chosen = 5;
    change(&chosen, tag);
    MPI_Recv(data, 2, MPI_INT, peer, chosen, comm, IGNORE);
}

#ifdef __cplusplus
APART void fail(void)
{
    throw 1;
}

APART void caught(int peer, int tag, MPI_Comm comm)
{
    int chosen = tag;
    try {
        fail();
        chosen = 5;
    } catch (int) {
    }
    MPI_Recv(data, 2, MPI_INT, peer, chosen, comm, IGNORE);
    sink = chosen;
}
#endif

static void *change_the_tag(void *unused)
{
    while (!sink)
        usleep(1000);
    usleep(100000);
    global_tag = 5;
    SAY("changed");
    for (;;)
        sleep(1);
    return unused;
}

APART void threaded(int peer, int tag, MPI_Comm comm)
{
    pthread_t thread;
    global_tag = tag, sink = 0;
    pthread_create(&thread, NULL, change_the_tag, NULL);
    sink = 1;
    MPI_Recv(data, 2, MPI_INT, 1, global_tag, MPI_COMM_WORLD, IGNORE);
    sink = 0;
}

APART void wait_for_release(void)
{
    raise(SIGSTOP);
}

APART void receive(const char *name, void (*way)(int, int, MPI_Comm), int tag, MPI_Comm comm)
{
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        SAY("case %s MPI_Recv source=1 receive_tag=%d count=2 communicator=%lu", name, tag, HANDLE(comm));
        way(1, tag, comm);
    } else {
        wait_for_release();
        MPI_Send(data, 2, MPI_INT, 0, tag, comm);
    }
}

/* Rank 0 runs the statement that follows, and rank 1 the one after `else`. */
#define CASE(...)                                                                                            \
    MPI_Barrier(MPI_COMM_WORLD);                                                                             \
    if (rank == 0 ? SAY("case " __VA_ARGS__), 1 : (wait_for_release(), 0))

APART void point_to_point(int peer, int tag, MPI_Comm comm)
{
    MPI_Status status;
    MPI_Message message;
    unsigned long handle = HANDLE(comm);
    CASE("wildcards MPI_Recv source='any' receive_tag='any' count=2 communicator=%lu", handle)
    MPI_Recv(data, 2, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &status);
    else MPI_Send(data, 2, MPI_INT, peer, tag, comm);
    CASE("probe MPI_Probe source=1 receive_tag=%d communicator=%lu", tag + 1, handle)
    MPI_Probe(peer, tag + 1, comm, &status);
    else MPI_Send(data, 2, MPI_INT, peer, tag + 1, comm);
    CASE("mprobe MPI_Mprobe source=1 receive_tag=%d communicator=%lu", tag + 2, handle)
    MPI_Mprobe(peer, tag + 2, comm, &message, &status);
    else MPI_Send(data, 2, MPI_INT, peer, tag + 2, comm);
    CASE("ssend MPI_Ssend destination=1 send_tag=%d count=3 communicator=%lu", tag, handle)
    MPI_Ssend(data, 3, MPI_INT, peer, tag, comm);
    else MPI_Recv(data, 3, MPI_INT, peer, tag, comm, &status);
    CASE("null MPI_Sendrecv send_tag=8 source=1 receive_tag=%d count=2 communicator=%lu", tag, handle)
    MPI_Sendrecv(sum, 1, MPI_INT, MPI_PROC_NULL, 8, data, 2, MPI_INT, peer, tag, comm, &status);
    else MPI_Send(data, 2, MPI_INT, peer, tag, comm);
}

/* The receive overwrites the variable that held the send's tag. */
APART void overwritten(int peer, int tag, MPI_Comm comm)
{
    int header[2] = {5, 5};
    if (rank == 1)
        MPI_Send(header, 2, MPI_INT, peer, 9, comm);
    change(&header[1], tag);
    CASE("overwritten MPI_Sendrecv destination=1 send_tag=%d source=1 receive_tag=9 count=2 communicator=%lu",
         tag, HANDLE(comm))
    MPI_Sendrecv(large, LARGE, MPI_INT, peer, header[1], header, 2, MPI_INT, peer, 9, comm, IGNORE);
    else MPI_Recv(large, LARGE, MPI_INT, peer, tag, comm, IGNORE);
}

APART void waits(int peer, int tag, MPI_Comm comm)
{
    MPI_Request one, *many = (MPI_Request *)malloc(3 * sizeof *many);
    int index;
    if (rank == 0) {
        many[1] = MPI_REQUEST_NULL;
        MPI_Irecv(&data[0], 1, MPI_INT, peer, tag, comm, &one);
        MPI_Irecv(&data[1], 1, MPI_INT, peer, tag + 1, comm, &many[0]);
        MPI_Irecv(&data[2], 1, MPI_INT, peer, tag + 2, comm, &many[2]);
    }
    CASE("wait MPI_Wait requests=%lu,", HANDLE(one))
    MPI_Wait(&one, IGNORE);
    else MPI_Send(data, 1, MPI_INT, peer, tag, comm);
    CASE("waitany MPI_Waitany requests=%lu,%lu", HANDLE(many[0]), HANDLE(many[2]))
    MPI_Waitany(3, many, &index, IGNORE);
    else MPI_Send(data, 1, MPI_INT, peer, tag + 1, comm);
    CASE("waitall MPI_Waitall requests=%lu,", HANDLE(many[2]))
    MPI_Waitall(3, many, MPI_STATUSES_IGNORE);
    else MPI_Send(data, 1, MPI_INT, peer, tag + 2, comm);
    free(many);
}

APART void collectives(int root, MPI_Comm comm)
{
    CASE("bcast MPI_Bcast count=3 root=%d communicator=%lu", root, HANDLE(comm))
    {
    }
    MPI_Bcast(data, 3, MPI_INT, root, comm);
    CASE("reduce MPI_Reduce count=1 operation='MPI_MAXLOC' root=0 communicator=%lu", HANDLE(comm))
    {
    }
    MPI_Reduce(data, sum, 1, MPI_2INT, MPI_MAXLOC, root - 1, comm);
    CASE("allreduce MPI_Allreduce count=4 operation='MPI_SUM' communicator=%lu", HANDLE(comm))
    {
    }
    MPI_Allreduce(data, sum, 4, MPI_INT, MPI_SUM, comm);
    CASE("gather MPI_Gather root=0 communicator=%lu", HANDLE(comm))
    {
    }
    MPI_Gather(data, 1, MPI_INT, sum, 1, MPI_INT, root - 1, comm);
}

int main(int argc, char **argv)
{
    MPI_Comm comm;
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    SAY("world %lu", HANDLE(MPI_COMM_WORLD));
    SAY("ready %d %d", rank, getpid());
    receive("constants", constants, 77, MPI_COMM_WORLD);
    receive("kept", kept, 11, comm);
    receive("dead", dead, 12, comm);
    receive("tail", tail, 13, comm);
    receive("globals", globals, 14, comm);
    receive("heap", heap, 15, comm);
    receive("ring", ring, 16, comm);
    receive("branch", branch, 17, comm);
    receive("table", table, 18, comm);
    receive("cold", cold, 19, comm);
    receive("aliased", aliased, 20, comm);
#ifdef __cplusplus
    receive("caught", caught, 21, comm);
#endif
    point_to_point(1 - rank, 30, comm);
    overwritten(1 - rank, 40, comm);
    waits(1 - rank, 50, comm);
    collectives(size - 1, comm);
    receive("threaded", threaded, 60, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        SAY("case end");
    pause();
}
