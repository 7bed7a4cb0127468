/* watch_work FILE: ranks 0 and 1 are deadlocked, if there is a third. The last writes until FILE exists.
 * Each rank says so when it gets SIGUSR1. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void checkpoint(int number)
{
    write(1, "checkpoint\n", 11);
}

int main(int argc, char **argv)
{
    int rank, size, word;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    signal(SIGUSR1, checkpoint);
    printf("ready %d %d\n", rank, getpid());
    fflush(stdout);
    if (size == 3 && rank < 2)
        MPI_Recv(&word, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (FILE *results = tmpfile(); access(argv[1], F_OK) != 0; usleep(20000)) {
        fputs("a result\n", results);
        fflush(results);
    }
    puts("results written");
    fflush(stdout);
    return MPI_Finalize();
}
