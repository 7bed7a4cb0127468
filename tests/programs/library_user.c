/* Rank 0 hangs in a collective that a library makes for it. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int H5Fopen(void);

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    printf("ready %d %d\n", rank, (int)getpid());
    (void)fflush(stdout);
    if (rank == 0)
        H5Fopen();
    return MPI_Finalize();
}
