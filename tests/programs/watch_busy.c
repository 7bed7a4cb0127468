/* A healthy job: the ranks meet in a collective, again and again, until a file appears.
 * Usage: watch_busy FILE MICROSECONDS, which is how long rank 0 keeps the others waiting each time. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int rank, done = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    printf("ready %d %d\n", rank, (int)getpid());
    (void)fflush(stdout);
    long rounds = 0;
    for (; !done; rounds++) {
        if (rank == 0 && atoi(argv[2]))
            usleep(atoi(argv[2]));
        done = access(argv[1], F_OK) == 0;
        MPI_Allreduce(MPI_IN_PLACE, &done, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    }
    if (rank == 0)
        printf("rounds %ld\n", rounds);
    return MPI_Finalize();
}
