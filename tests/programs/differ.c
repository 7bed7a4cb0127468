/* Rank 2 skips a sum. Built with -O2, `cells` lives in a register of a function that is inlined. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

static volatile int per_rank[] = {64, 64, 0};

static inline void sum(int cells)
{
    double energy = 1, total;
    if (cells > 0)
        MPI_Allreduce(&energy, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    printf("%d\n", cells);
}

int main(void)
{
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    printf("ready %d %d\n", rank, getpid());
    fflush(stdout);
    sum(per_rank[rank]);
    return MPI_Finalize();
}
