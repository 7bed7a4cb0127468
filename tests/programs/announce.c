/* Preloaded into a program that does not announce its ranks itself. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int MPI_Init(int *argc, char ***argv)
{
    int result = PMPI_Init(argc, argv), rank;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    dprintf(STDOUT_FILENO, "ready %d %d\n", rank, (int)getpid());
    return result;
}
