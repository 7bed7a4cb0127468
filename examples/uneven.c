/* Each rank has as many atoms. But an atom meets all those before it, so the later ones cost more. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define ATOMS 4000

static double energy_of(int atom)
{
    double energy = 0;
    for (int other = 0; other < atom; other++)
        energy += 1.0 / (atom - other);
    return energy;
}

int main(int argc, char **argv)
{
    int rank, size, steps = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 10000;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    double start = MPI_Wtime();
    for (int step = 0; step < steps; step++) {
        double energy = 0;
        for (int atom = rank * ATOMS / size; atom < (rank + 1) * ATOMS / size; atom++)
            energy += energy_of(atom);
        MPI_Allreduce(MPI_IN_PLACE, &energy, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    if (rank == 0)
        printf("%d steps took %.1f s\n", steps, MPI_Wtime() - start);
    return MPI_Finalize();
}
