/* Three ranks make one vector collective on each of several communicators, named for it, and take messages
 * with wildcards on another. Then they stay put. Tests find lines by their comments. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

static int rank, in[300], out[300];
static const int places[] = {0, 100, 200}, rising[] = {1, 2, 3};

/* Its ranks are in reverse order if `step` is negative. */
static MPI_Comm named(const char *name, int step)
{
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, 0, step * rank, &comm);
    MPI_Comm_set_name(comm, name);
    return comm;
}

static void all_to_all(void)
{
    int to[3], from[3], both[3];
    MPI_Datatype types[] = {MPI_CHAR, MPI_SHORT, MPI_INT}, own[] = {types[rank], types[rank], types[rank]};
    MPI_Request request;
    for (int peer = 0; peer < 3; peer++) {
        to[peer] = 3 * rank + peer;
        from[peer] = 3 * peer + rank;
        both[peer] = rank + peer;
    }
    MPI_Comm comm = named("alltoallv", 1);
    MPI_Allgatherv(out, rising[rank], MPI_INT, in, rising, places, MPI_INT, comm);
    MPI_Ialltoallv(out, to, places, MPI_INT, in, from, places, MPI_INT, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Reduce_scatter(out, in, rising, MPI_INT, MPI_SUM, comm);
    MPI_Alltoallv(MPI_IN_PLACE, NULL, NULL, MPI_DATATYPE_NULL, in, both, places, MPI_INT,
                  named("alltoallv in place", 1));
    MPI_Alltoallw(out, to, places, types, in, from, places, own, named("alltoallw", 1));
    MPI_Allgatherv(out, rising[rank], MPI_INT, in, rising, places, MPI_INT, named("allgatherv", 1));
    MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, rising, places, MPI_INT,
                   named("allgatherv in place", 1));
}

static void rooted(void)
{
    const int *counts = rank == 1 ? rising : NULL;
    MPI_Comm side, bridge, comm = named("refused", 1);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Gatherv(out, 1, MPI_INT, in, rising, places, MPI_INT, -77, comm);
    MPI_Barrier(comm);
    MPI_Gatherv(out, rising[rank], MPI_INT, in, counts, places, MPI_INT, 1, named("gatherv", 1));
    MPI_Scatterv(out, counts, places, MPI_INT, rank == 1 ? MPI_IN_PLACE : in, rank == 1 ? 0 : rising[rank],
                 MPI_INT, 1, named("scatterv in place", 1));
    MPI_Comm_split(MPI_COMM_WORLD, rank == 2, 0, &side);
    MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, rank == 2 ? 0 : 2, 0, &bridge);
    MPI_Comm_set_name(bridge, "bridge");
    MPI_Gatherv(out, rising[rank], MPI_INT, in, rising, places, MPI_INT, rank == 2 ? MPI_ROOT : 0, bridge);
}

/* World rank 0 takes tags 0 to 11, the even ones from world rank 1 and the odd ones from world rank 2. */
static void wildcards(void)
{
    MPI_Comm comm = named("wildcards", -1);
    MPI_Request request;
    MPI_Message message;
    for (int tag = rank - 1; rank > 0 && tag < 12; tag += 2)
        MPI_Send(out, 1, MPI_INT, 2, tag, comm);
    if (rank > 0)
        return;
    for (int tag = 0; tag < 8; tag++)
        MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, tag, comm, MPI_STATUS_IGNORE); /* blocking */
    MPI_Mprobe(MPI_ANY_SOURCE, 8, comm, &message, MPI_STATUS_IGNORE);           /* probe */
    MPI_Mrecv(in, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    MPI_Recv(in, 1, MPI_INT, 0, MPI_ANY_TAG, comm, MPI_STATUS_IGNORE);
    MPI_Mprobe(1, 10, comm, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(in, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    MPI_Irecv(in, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &request); /* request */
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    all_to_all();
    rooted();
    wildcards();
    printf("ready %d %d\n", rank, (int)getpid());
    (void)fflush(stdout);
    for (;;)
        pause();
}
