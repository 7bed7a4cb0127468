/* A PMPI layer that moves point-to-point messages to another communicator and tag, and makes two calls of
 * one. */
#include <mpi.h>

static MPI_Comm moved;

#define MOVED(tag, comm) (tag) + 1000, (comm) == MPI_COMM_WORLD ? moved : (comm)
#define MESSAGE int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    int result = PMPI_Init_thread(argc, argv, required, provided);
    PMPI_Comm_dup(MPI_COMM_WORLD, &moved);
    return result;
}

int MPI_Send(const void *buffer, MESSAGE)
{
    return PMPI_Send(buffer, count, type, peer, MOVED(tag, comm));
}

int MPI_Ssend(const void *buffer, MESSAGE)
{
    return PMPI_Ssend(buffer, count, type, peer, MOVED(tag, comm));
}

int MPI_Isend(const void *buffer, MESSAGE, MPI_Request *request)
{
    return PMPI_Isend(buffer, count, type, peer, MOVED(tag, comm), request);
}

int MPI_Issend(const void *buffer, MESSAGE, MPI_Request *request)
{
    return PMPI_Issend(buffer, count, type, peer, MOVED(tag, comm), request);
}

int MPI_Irecv(void *buffer, MESSAGE, MPI_Request *request)
{
    return PMPI_Irecv(buffer, count, type, peer, MOVED(tag, comm), request);
}

int MPI_Recv(void *buffer, MESSAGE, MPI_Status *status)
{
    MPI_Request request;
    PMPI_Irecv(buffer, count, type, peer, MOVED(tag, comm), &request);
    return PMPI_Wait(&request, status);
}

int MPI_Probe(int peer, int tag, MPI_Comm comm, MPI_Status *status)
{
    return PMPI_Probe(peer, MOVED(tag, comm), status);
}
