/* Every rank sends before it receives. That works while MPI buffers the message, and hangs above its
 * eager limit, or at any size under `mpiqueues track --synchronous`.
 *
 *     mpicc -g send_first.c -o send_first && mpirun -n 4 ./send_first 100000
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int rank, size, count = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 100000;
    double *edge = calloc((size_t)count, sizeof *edge);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    printf("ready %d %d\n", rank, (int)getpid());
    (void)fflush(stdout);

    MPI_Send(edge, count, MPI_DOUBLE, (rank + 1) % size, 0, MPI_COMM_WORLD);
    MPI_Recv(edge, count, MPI_DOUBLE, (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

    free(edge);
    MPI_Finalize();
    return 0;
}
