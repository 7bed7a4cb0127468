/* With -DLAYER, a PMPI library in which MPI_COMM_WORLD has its ranks in reverse order. It wraps only some
 * calls. With -DDLSYM too, it reaches the MPI through dlsym. With -DSILENT, it passes no barrier on.
 *
 * Otherwise, two ranks that each send the other tags 1 and 2, and then wait for tag 3, which never comes.
 * Given an argument, they finish instead. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

#ifdef LAYER
#ifdef DLSYM
#define NEXT(name) ((__typeof__(&MPI_##name))dlsym(RTLD_NEXT, "PMPI_" #name))
#else
#define NEXT(name) PMPI_##name
#endif
#define OWN(comm) (comm == MPI_COMM_WORLD ? reversed : comm)

static MPI_Comm reversed;

int MPI_Init(int *argc, char ***argv)
{
    int rank, result = PMPI_Init(argc, argv);
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    PMPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
    return result;
}

int MPI_Comm_set_name(MPI_Comm comm, const char *name)
{
    return PMPI_Comm_set_name(OWN(comm), name);
}

#ifdef SILENT
int MPI_Barrier(MPI_Comm comm)
{
    return MPI_SUCCESS;
}
#endif

/* It ends in a tail call, where the compiler optimises. */
int MPI_Send(const void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm)
{
    return NEXT(Send)(buffer, count, type, 1 - peer, tag + 100, OWN(comm));
}

int MPI_Recv(void *buffer, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm, MPI_Status *status)
{
    MPI_Request request;
    NEXT(Irecv)(buffer, count, type, 1 - peer, tag + 100, OWN(comm), &request);
    return NEXT(Wait)(&request, status);
}
#else
int main(int argc, char **argv)
{
    int rank, value = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_set_name(MPI_COMM_WORLD, "reversed");
    for (int tag = 1; tag <= 2; tag++)
        MPI_Send(&value, 1, MPI_INT, 1 - rank, tag, MPI_COMM_WORLD); /* the sends */
    MPI_Barrier(MPI_COMM_WORLD);
    for (int tag = 1; tag <= 2; tag++)
        MPI_Recv(&value, 1, MPI_INT, 1 - rank, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (argc == 1) {
        printf("ready %d %d\n", rank, (int)getpid());
        fflush(stdout);
        MPI_Recv(&value, 1, MPI_INT, 1 - rank, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* in vain */
    }
    return MPI_Finalize();
}
#endif
