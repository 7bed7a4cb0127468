/* Handles and statuses of every sort in one frame. It prints what MPI itself says of them. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef MPI_Comm solver_comm;

static void tell(const char *name, MPI_Status *status, MPI_Datatype type)
{
    int count, bytes, cancelled;
    MPI_Get_count(status, type, &count);
    MPI_Get_count(status, MPI_BYTE, &bytes);
    MPI_Test_cancelled(status, &cancelled);
    printf("truth %s %d %d %d %d %d\n", name, status->MPI_SOURCE, status->MPI_TAG, cancelled, bytes, count);
}

int main(int argc, char **argv)
{
    double in[8], out[6] = {1.5, -2, 3e10, 4, 5, 6};
    int ompi_mpi_state = 42; /* A local must not hide the library's symbol. */
    MPI_Comm world = MPI_COMM_WORLD, null = MPI_COMM_NULL, freed, gone, wild;
    solver_comm solver;
    MPI_Datatype basic = MPI_DOUBLE, triple, no_type = MPI_DATATYPE_NULL;
    MPI_Group group, empty = MPI_GROUP_EMPTY;
    MPI_Request requests[3] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL}, cancelled, many[500];
    MPI_Status statuses[3], *ignored = MPI_STATUS_IGNORE;
    MPI_Fint fortran[8], fortran_comm, fortran_request;
    long wide[8];

    MPI_Init(&argc, &argv);
    memset(&wild, 0x11, sizeof wild);
    memset(statuses, 0, sizeof statuses);
    MPI_Comm_dup(world, &solver);
    MPI_Comm_set_name(solver, "sol\033ver");
    MPI_Type_contiguous(3, basic, &triple);
    MPI_Type_commit(&triple);
    MPI_Comm_group(world, &group);
    MPI_Sendrecv(out, 6, basic, 0, 17, in, 8, basic, 0, MPI_ANY_TAG, solver, &statuses[0]);
    MPI_Irecv(in, 1, basic, 0, 5, solver, &cancelled);
    MPI_Cancel(&cancelled);
    MPI_Wait(&cancelled, &statuses[1]);
    statuses[2] = statuses[0];
    statuses[2].MPI_ERROR = MPI_ERR_TRUNCATE;
    MPI_Status_set_elements_x(&statuses[2], MPI_BYTE, 5000000000LL);
    MPI_Status_c2f(&statuses[2], fortran);
    for (int i = 0; i < 8; i++)
        wide[i] = fortran[i];
    MPI_Irecv(in, 2, triple, MPI_ANY_SOURCE, 3, solver, &requests[0]);
    MPI_Issend(out, 6, basic, 0, 4, world, &requests[1]);
    for (int i = 0; i < 500; i++)
        MPI_Irecv(in, 1, basic, 0, 100 + i, solver, &many[i]);
    fortran_comm = MPI_Comm_c2f(solver);
    fortran_request = MPI_Request_c2f(requests[1]);
    MPI_Comm_dup(world, &gone);
    freed = gone;
    MPI_Comm_free(&gone);
    tell("received", &statuses[0], triple);
    tell("cancelled", &statuses[1], basic);
    printf("ready 0 %d\n", (int)getpid());
    (void)fflush(stdout);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    return ompi_mpi_state;
}
