/* Rank 0 truncates a wildcard receive in every call that can complete one, and prints what each call returned
 * and what its error handler was told. With an argument it asks for statuses; otherwise it ignores them.
 * The message comes from either rank, before or during the call, and may also fit. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum call {
    WAIT,
    TEST,
    WAITALL,
    TESTALL,
    WAITANY,
    TESTANY,
    WAITSOME,
    TESTSOME,
    GET_STATUS,
    RECV,
    SENDRECV,
    REPLACE,
    MRECV,
    CALLS
};
enum { PERSISTENT = 1, FROM_SELF = 2, LATE = 4, FITS = 8, VARIANTS = 16 };
enum { DATA = 1, OTHER, GO };

static const char *const names[] = {"Wait",     "Test",     "Waitall",
                                    "Testall",  "Waitany",  "Testany",
                                    "Waitsome", "Testsome", "Request_get_status",
                                    "Recv",     "Sendrecv", "Sendrecv_replace",
                                    "Mrecv"};
static MPI_Comm comm;
static MPI_Status *status, *statuses;
static int handled, handled_class, in[4], out[4], other;

static int class_of(int code)
{
    MPI_Error_class(code, &code);
    return code;
}

static void handler(MPI_Comm *where, int *code, ...)
{
    handled++;
    handled_class = class_of(*code);
}

/* The first request is the wildcard receive. */
static int complete(enum call call, MPI_Request requests[2])
{
    int result = 0, done = 0, index, indices[2];
    while (!done && result == 0) {
        done = 1;
        if (call == WAIT)
            result = MPI_Wait(requests, status);
        else if (call == TEST)
            result = MPI_Test(requests, &done, status);
        else if (call == WAITALL)
            result = MPI_Waitall(2, requests, statuses);
        else if (call == TESTALL)
            result = MPI_Testall(2, requests, &done, statuses);
        else if (call == WAITANY)
            result = MPI_Waitany(1, requests, &index, status);
        else if (call == TESTANY)
            result = MPI_Testany(1, requests, &index, &done, status);
        else if (call == WAITSOME)
            result = MPI_Waitsome(1, requests, &done, indices, statuses);
        else if (call == TESTSOME)
            result = MPI_Testsome(1, requests, &done, indices, statuses);
        else
            result = MPI_Request_get_status(*requests, &done, status);
    }
    return result;
}

static void ask_for_message(int variant, MPI_Request *send)
{
    if (variant & FROM_SELF)
        MPI_Isend(out, 4, MPI_INT, 0, DATA, comm, send);
    MPI_Send(NULL, 0, MPI_INT, 1, GO, MPI_COMM_WORLD);
}

static void receive(enum call call, int variant)
{
    int result, count = variant & FITS ? 4 : 1;
    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL}, send = MPI_REQUEST_NULL;
    MPI_Message message;
    handled = handled_class = 0;
    if (!(variant & LATE) || call >= RECV)
        ask_for_message(variant, &send);
    if (!(variant & LATE))
        MPI_Probe(MPI_ANY_SOURCE, DATA, comm, MPI_STATUS_IGNORE);
    if (call == RECV) {
        result = MPI_Recv(in, count, MPI_INT, MPI_ANY_SOURCE, DATA, comm, status);
    } else if (call == SENDRECV) {
        result = MPI_Sendrecv(out, 0, MPI_INT, MPI_PROC_NULL, 0, in, count, MPI_INT, MPI_ANY_SOURCE, DATA,
                              comm, status);
    } else if (call == REPLACE) {
        result =
            MPI_Sendrecv_replace(in, count, MPI_INT, MPI_PROC_NULL, 0, MPI_ANY_SOURCE, DATA, comm, status);
    } else if (call == MRECV) {
        MPI_Mprobe(MPI_ANY_SOURCE, DATA, comm, &message, status);
        result = MPI_Mrecv(in, count, MPI_INT, &message, status);
    } else {
        (variant & PERSISTENT ? MPI_Recv_init : MPI_Irecv)(in, count, MPI_INT, MPI_ANY_SOURCE, DATA, comm,
                                                           requests);
        if (variant & PERSISTENT)
            MPI_Start(requests);
        MPI_Irecv(&other, 1, MPI_INT, 0, OTHER, comm, &requests[1]);
        MPI_Send(out, 1, MPI_INT, 0, OTHER, comm);
        if (variant & LATE) /* Nothing takes rank 1's message in before the next call. */
            ask_for_message(variant, &send);
        result = complete(call, requests);
    }
    printf("%s %d: class %d, handled %d with class %d, requests left %d %d\n", names[call], variant,
           class_of(result), handled, handled_class, requests[0] != MPI_REQUEST_NULL,
           requests[1] != MPI_REQUEST_NULL);
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
}

static void send(int variant)
{
    MPI_Recv(NULL, 0, MPI_INT, 0, GO, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (!(variant & FROM_SELF))
        MPI_Send(out, 4, MPI_INT, 0, DATA, comm);
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Status room[2];
    MPI_Errhandler counting;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    status = argc > 1 ? room : MPI_STATUS_IGNORE;
    statuses = argc > 1 ? room : MPI_STATUSES_IGNORE;
    MPI_Comm_create_errhandler(handler, &counting);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, counting);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, counting);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int i = 0; i < 32; i++) /* So that the transport's fast way is set up. */
        MPI_Barrier(MPI_COMM_WORLD);
    for (int call = 0; call < CALLS; call++)
        for (int variant = 0; variant < VARIANTS; variant++)
            rank == 0 ? receive(call, variant) : send(variant);
    fflush(stdout);
    return MPI_Finalize();
}
