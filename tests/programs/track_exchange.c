/* Two ranks block in MPI_Sendrecv, with tags that do not match. Rank 0's send is small, so the MPI finishes
 * it. Rank 1's is too large for that. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

static char out[1 << 22], in[1 << 22];

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    printf("ready %d %d\n", rank, (int)getpid());
    fflush(stdout);
    MPI_Sendrecv(out, rank ? sizeof out : 4, MPI_CHAR, 1 - rank, 1, in, sizeof in, MPI_CHAR, 1 - rank, 2,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
