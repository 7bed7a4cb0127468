/* Rank 0 sends its halo with tag 1, but rank 1 waits for tag 2.
 *
 *     mpicc -g wrong_tag.c -o wrong_tag && mpirun -n 2 ./wrong_tag
 */
#include <mpi.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int rank, halo[4] = {10, 20, 30, 40};
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* Or Ubuntu lets only root attach. */
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    printf("ready %d %d\n", rank, (int)getpid());
    (void)fflush(stdout);

    if (rank == 0)
        MPI_Send(halo, 4, MPI_INT, 1, 1, MPI_COMM_WORLD);
    else if (rank == 1)
        MPI_Recv(halo, 4, MPI_INT, 0, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);

    MPI_Finalize();
    return 0;
}
