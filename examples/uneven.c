/* Rank 2 has four times the atoms of any other, so they all wait for it. It runs for a minute. */
#include <mpi.h>

static double compute_forces(long atoms)
{
    volatile double energy = 0;
    for (long atom = 0; atom < atoms; atom++)
        energy += 1.0 / (double)(atom + 1);
    return energy;
}

int main(int argc, char **argv)
{
    int rank, is_late = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    double start = MPI_Wtime();
    while (!is_late) {
        compute_forces(rank == 2 ? 8000000 : 2000000);
        is_late = MPI_Wtime() - start > 60;
        MPI_Allreduce(MPI_IN_PLACE, &is_late, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
