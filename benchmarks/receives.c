/* receives COMMUNICATORS EACH [sleep]: posts EACH receives on each communicator, then waits for one more. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    static double buffer;
    int rank, communicators = atoi(argv[1]), each = atoi(argv[2]);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm *comms = calloc((size_t)communicators, sizeof(MPI_Comm));
    for (int i = 0; i < communicators; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    for (int i = 0; i < communicators; i++)
        for (int tag = 0; tag < each; tag++) {
            MPI_Request request;
            MPI_Irecv(&buffer, 1, MPI_DOUBLE, 0, tag, comms[i], &request);
        }
    printf("ready %d %d\n", rank, (int)getpid());
    (void)fflush(stdout);
    while (argc > 3)
        pause();
    MPI_Recv(&buffer, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
