/* receives COUNT: each rank deals COUNT receives from the next round 100 communicators, and waits for all. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define COMMUNICATORS 100

int main(int argc, char **argv)
{
    int rank, size, count = atoi(argv[1]);
    MPI_Comm comms[COMMUNICATORS];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    double *data = calloc((size_t)count, sizeof *data);
    MPI_Request *requests = calloc((size_t)count, sizeof(MPI_Request));
    for (int i = 0; i < COMMUNICATORS; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    for (int i = 0; i < count; i++)
        MPI_Irecv(&data[i], 1, MPI_DOUBLE, (rank + 1) % size, i, comms[i % COMMUNICATORS], &requests[i]);
    printf("ready %d %d\n", rank, (int)getpid());
    (void)fflush(stdout);
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    return MPI_Finalize();
}
