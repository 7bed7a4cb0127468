/* Rank 1 sleeps uninterruptibly, as the parent of a vfork does, until its child is killed. */
#include <mpi.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    printf("ready %d %d\n", rank, (int)getpid());
    (void)fflush(stdout);
    if (rank == 1 && vfork() == 0) {
        prctl(PR_SET_PDEATHSIG, 9);
        pause();
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
