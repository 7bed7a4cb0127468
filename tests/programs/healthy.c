/* healthy SHAPE ROUNDS: jobs that always make progress, and check their own results.
 * With 0 rounds it runs until rank 0 gets SIGWINCH, which launchers leave alone. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LARGE = 25000 };
static int rank, size, out[LARGE], in[LARGE];
static volatile sig_atomic_t stopping;

static void stop(int number)
{
    stopping = number;
}

static void expect(int got, int wanted)
{
    if (got != wanted)
        MPI_Abort(MPI_COMM_WORLD, 9);
}

static void ring(int round)
{
    int left = (rank + size - 1) % size, count = round % 2 ? LARGE : 1, tag = 1 + round % 2;
    out[count - 1] = round + rank;
    MPI_Sendrecv(out, count, MPI_INT, (rank + 1) % size, tag, in, count, MPI_INT, left, tag, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    expect(in[count - 1], round + left);
}

/* All ranks but one are in MPI_Recv at any moment, each waiting for the next. */
static void token(int round)
{
    int value = round;
    if (rank)
        MPI_Recv(&value, 1, MPI_INT, rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Ssend(&(int){value + 1}, 1, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD);
    if (!rank)
        MPI_Recv(&value, 1, MPI_INT, size - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    expect(value, round + (rank ? rank : size));
}

static void workers(int round)
{
    MPI_Status status;
    for (int i = 1; !rank && i < size; i++) {
        MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, round % 1000, MPI_COMM_WORLD, &status);
        MPI_Send(&(int){2 * in[0]}, 1, MPI_INT, status.MPI_SOURCE, 1000, MPI_COMM_WORLD);
    }
    if (rank) {
        usleep(300 * rank);
        MPI_Send(&round, 1, MPI_INT, 0, round % 1000, MPI_COMM_WORLD);
        MPI_Recv(in, 1, MPI_INT, 0, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        expect(in[0], 2 * round);
    }
}

static void collectives(int round)
{
    MPI_Request request;
    MPI_Comm half;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &half);
    MPI_Ibarrier(half, &request);
    MPI_Allreduce(&round, in, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    expect(in[0], round * size);
    MPI_Bcast(out, LARGE, MPI_INT, round % size, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_free(&half);
}

int main(int argc, char **argv)
{
    void (*shape)(int) = !strcmp(argv[1], "ring")      ? ring
                         : !strcmp(argv[1], "token")   ? token
                         : !strcmp(argv[1], "workers") ? workers
                                                       : collectives;
    int rounds = atoi(argv[2]), done = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    signal(SIGWINCH, stop);
    printf("ready %d %d\n", rank, (int)getpid());
    (void)fflush(stdout);
    for (int round = 0; !done; round++) {
        shape(round % 1000000);
        if (round % 100 == 99) {
            done = stopping || (rounds && round >= rounds);
            MPI_Bcast(&done, 1, MPI_INT, 0, MPI_COMM_WORLD);
        }
    }
    return MPI_Finalize();
}
