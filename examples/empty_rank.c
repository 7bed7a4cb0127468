/* On 5 ranks, the rows run out before the last one. It skips a sum that the others wait in. */
#include <mpi.h>

#define ROWS 16

static double solve(int rows)
{
    double time_step = 0.01, energy = 0.5 * rows, total = 0;
    MPI_Bcast(&time_step, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    if (rows > 0)
        MPI_Allreduce(&energy, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    return total;
}

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int share = (ROWS + size - 1) / size, remaining = ROWS - rank * share;
    solve(remaining < share ? remaining : share);
    return MPI_Finalize();
}
