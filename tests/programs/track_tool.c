/* Another PMPI tool. It makes MPI_Send out of two other calls, and says so. */
#include <mpi.h>
#include <stdio.h>

int MPI_Send(const void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm)
{
    MPI_Request request;
    printf("the tool saw tag %d\n", tag);
    PMPI_Isend(buffer, count, type, peer, tag, comm, &request);
    return PMPI_Wait(&request, MPI_STATUS_IGNORE);
}
