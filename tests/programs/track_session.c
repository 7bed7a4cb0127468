/* Two ranks that never call MPI_Init. Rank 0 sends tag 1. Rank 1 receives the tag that its argument gives, if
 * any. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    MPI_Session session;
    MPI_Group everyone;
    MPI_Comm comm;
    int rank, value = 0;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &everyone);
    MPI_Comm_create_from_group(everyone, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm); /* made */
    MPI_Comm_rank(comm, &rank);
    printf("ready %d %d\n", rank, (int)getpid());
    (void)fflush(stdout);
    if (rank == 0)
        MPI_Send(&value, 1, MPI_INT, 1, 1, comm);
    else if (argc > 1)
        MPI_Recv(&value, 1, MPI_INT, 0, atoi(argv[1]), comm, MPI_STATUS_IGNORE);
    MPI_Barrier(comm);
    MPI_Group_free(&everyone);
    MPI_Comm_free(&comm);
    return MPI_Session_finalize(&session);
}
