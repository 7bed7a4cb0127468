/* Rank 0 sends each step to a plotting script through the named pipe "plot". It hangs if none is running. */
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

static void plot(int step)
{
    int pipe = open("plot", O_WRONLY);
    if (pipe < 0)
        return;
    dprintf(pipe, "%d\n", step);
    close(pipe);
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int step = 0; step < 100; step++) {
        if (rank == 0)
            plot(step);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
