/* On 3 ranks, the cells run out before the last one. It still writes to its first cell. */
#include <mpi.h>
#include <stdlib.h>

#define CELLS 128
#define BLOCK 64

static void set_boundary(double *cells)
{
    cells[0] = 1;
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int count = rank * BLOCK < CELLS ? BLOCK : 0;
    double *cells = count ? calloc(count, sizeof *cells) : NULL;
    set_boundary(cells);
    MPI_Barrier(MPI_COMM_WORLD);
    free(cells);
    return MPI_Finalize();
}
