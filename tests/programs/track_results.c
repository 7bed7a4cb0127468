/* Two ranks write what their calls return to the files PREFIX.RANK, which tracking must not change. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define SHOW(call) (reset(), show(#call, call))
#define AWAIT(call) (reset(), show(#call, (call) || MPI_Wait(&request, MPI_STATUS_IGNORE)))

static int rank, flag, in[8], out[8];
static MPI_Status statuses[2];
static MPI_Request request, pair[2];
static FILE *report;

static void reset(void)
{
    for (int i = 0; i < 8; i++)
        in[i] = -rank - i, out[i] = 10 * rank + i;
    memset(statuses, 0x55, sizeof statuses);
}

static void show(const char *call, int result)
{
    MPI_Error_class(result, &result);
    fprintf(report, "%s = %d; flag %d;", call, result, flag);
    for (int i = 0; i < 8; i++)
        fprintf(report, " %d", in[i]);
    for (int i = 0; i < 2; i++)
        fprintf(report, "; %d %d %d", statuses[i].MPI_SOURCE, statuses[i].MPI_TAG, statuses[i].MPI_ERROR);
    fputc('\n', report);
}

static int post(int count)
{
    MPI_Irecv(in, count, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &pair[0]);
    return MPI_Isend(out, 3, MPI_INT, 1 - rank, 9, WORLD, &pair[1]);
}

static void messages(void)
{
    MPI_Message message;
    SHOW(MPI_Sendrecv(out, 2, MPI_INT, 1 - rank, 4, in, 8, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD,
                      statuses));
    SHOW(MPI_Sendrecv_replace(in, 3, MPI_INT, 1 - rank, 5, MPI_ANY_SOURCE, 5, WORLD, MPI_STATUS_IGNORE));
    SHOW(MPI_Recv(in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, statuses));
    SHOW(post(8) || MPI_Waitall(2, pair, MPI_STATUSES_IGNORE));
    SHOW(post(8) || MPI_Wait(&pair[1], MPI_STATUS_IGNORE) || MPI_Waitany(2, pair, &flag, statuses));
    SHOW(MPI_Waitany(2, pair, &flag, statuses));
    SHOW(MPI_Testsome(2, pair, &flag, in, statuses));
    SHOW(MPI_Waitall(0, NULL, MPI_STATUSES_IGNORE));
    SHOW(MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, &message, statuses) ||
         MPI_Mrecv(in, 1, MPI_INT, &message, statuses + 1));
    SHOW(MPI_Irecv(in, 1, MPI_INT, 0, 77, WORLD, &request) || MPI_Cancel(&request) ||
         MPI_Wait(&request, statuses) || MPI_Test_cancelled(statuses, &flag));
    AWAIT(MPI_Send_init(out, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request) || MPI_Start(&request));
    SHOW(MPI_Request_free(&request));
}

static void errors(void)
{
    /* Only this communicator forgives, so an error that the tracker caused on another would be fatal. */
    MPI_Comm lenient;
    MPI_Comm_dup(WORLD, &lenient);
    MPI_Comm_set_errhandler(lenient, MPI_ERRORS_RETURN);
    SHOW(MPI_Send(out, 1, MPI_DATATYPE_NULL, 0, 0, lenient));
    SHOW(MPI_Send(out, 1, (MPI_Datatype)0, 0, 0, lenient));
    SHOW(MPI_Send(out, -1, MPI_INT, 0, 0, lenient));
    SHOW(MPI_Send(out, 1, MPI_INT, 2, 0, lenient));
    SHOW(MPI_Isend(out, 1, MPI_INT, 0, -5, lenient, &request));
    SHOW(MPI_Iprobe(7, 0, lenient, &flag, statuses));
    SHOW(MPI_Bcast(in, 1, MPI_INT, 2, lenient));
    SHOW(MPI_Allreduce(out, in, 1, MPI_INT, MPI_OP_NULL, lenient));
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    SHOW(MPI_Barrier(MPI_COMM_NULL));
    SHOW(MPI_Wait(NULL, statuses));
    SHOW(MPI_Waitall(-1, pair, statuses));
    SHOW(MPI_Test(&request, NULL, statuses));
    SHOW(post(1) || MPI_Wait(&pair[1], MPI_STATUS_IGNORE) ? -1 : MPI_Wait(&pair[0], MPI_STATUS_IGNORE));
}

static void collectives(void)
{
    const int counts[] = {2, 2}, places[] = {4, 0}, offsets[] = {16, 0};
    const MPI_Datatype types[] = {MPI_INT, MPI_INT};
    SHOW(MPI_Bcast(in, 3, MPI_INT, 1, WORLD));
    SHOW(MPI_Allreduce(MPI_IN_PLACE, in, 4, MPI_INT, MPI_SUM, WORLD));
    SHOW(MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 2, MPI_INT, WORLD));
    SHOW(MPI_Gather(out, 2, MPI_INT, in, 2, rank ? MPI_DATATYPE_NULL : MPI_INT, 0, WORLD));
    SHOW(MPI_Scatterv(out, counts, places, MPI_INT, in, 2, MPI_INT, 1, WORLD));
    SHOW(MPI_Alltoallw(out, counts, offsets, types, in, counts, offsets, types, WORLD));
    SHOW(MPI_Reduce_scatter(out, in, counts, MPI_INT, MPI_MAX, WORLD));
    AWAIT(MPI_Igatherv(out, 2, MPI_INT, in, counts, places, MPI_INT, 0, WORLD, &request));
    AWAIT(MPI_Ialltoallv(out, counts, places, MPI_INT, in, counts, places, MPI_INT, WORLD, &request));
    AWAIT(MPI_Iscan(out, in, 2, MPI_INT, MPI_PROD, WORLD, &request));
    AWAIT(MPI_Ibarrier(MPI_COMM_SELF, &request));
}

int main(int argc, char **argv)
{
    char path[4096];
    struct sigaction action;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    snprintf(path, sizeof path, "%s.%d", argv[1], rank);
    report = fopen(path, "w");
    messages();
    collectives();
    errors();
    SHOW(system("ls / | sort > /dev/null; exit 3") >> 8);
    sigaction(SIGUSR2, NULL, &action);
    fprintf(report, "SIGUSR2 %d\n", action.sa_handler == SIG_DFL);
    fclose(report);
    MPI_Finalize();
    return rank ? 0 : 7;
}
