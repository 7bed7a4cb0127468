/* A job whose division of time is known. Its work is sleep, so that a loaded machine changes little.
 *
 * usage: top_steps MODE SLOW_RANKS SLOW_MS OTHER_MS
 * SLOW_RANKS is a mask. In each step those ranks work for SLOW_MS and the others for OTHER_MS. Then, by MODE:
 *   reduce  all meet in MPI_Allreduce
 *   leak    as reduce, but rank 1 also sends rank 0 messages that are never received, and rank 2 posts
 *           receives that are never matched. Rank 1 also loses memory
 *   write   the slow ranks block in one long write to a pipe, and exit if it returns
 *   hang    the slow ranks never finish their work, which a second OpenMP thread does */
#include <mpi.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static void compute_forces(long ms)
{
    nanosleep(&(struct timespec){ms / 1000, ms % 1000 * 1000000}, NULL); /* the slow work */
}

static void integrate(long ms)
{
    nanosleep(&(struct timespec){ms / 1000, ms % 1000 * 1000000}, NULL);
}

/* Its frame is larger than the copy of the stack that a sample has. */
static void spin(void)
{
    volatile char cells[100000];
    for (cells[0] = 1; cells[0];) { /* the worker's loop */
    }
}

static void spin_in_a_worker(void)
{
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num() == 1)
        spin();
}

static void my_allreduce(int *value)
{
    MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
}

static void write_for_ever(void)
{
    static char data[1 << 20];
    int ends[2];
    pipe(ends);
    write(ends[1], data, sizeof data);
    exit(1);
}

static void leak(int rank)
{
    static int value;
    MPI_Request request;
    if (rank == 1)
        memset(malloc(1 << 20), 1, 1 << 20);
    for (int i = 0; i < 10; i++) {
        if (rank == 1)
            MPI_Send(&value, 1, MPI_INT, 0, 77, MPI_COMM_WORLD);
        if (rank == 2)
            MPI_Irecv(&value, 1, MPI_INT, 0, 88, MPI_COMM_WORLD, &request);
    }
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const char *mode = argv[1];
    int is_slow = atoi(argv[2]) >> rank & 1;
    MPI_Barrier(MPI_COMM_WORLD);
    printf("ready %d %d\n", rank, (int)getpid());
    fflush(stdout);
    for (int value = 0;;) {
        if (is_slow && !strcmp(mode, "write"))
            write_for_ever();
        else if (is_slow && !strcmp(mode, "hang"))
            spin_in_a_worker();
        else if (is_slow)
            compute_forces(atol(argv[3]));
        else
            integrate(atol(argv[4]));
        if (!strcmp(mode, "leak"))
            leak(rank);
        my_allreduce(&value); /* all meet */
    }
}
