/* Three ranks misuse datatypes and buffers ("errors"), do what only deserves a note ("notes"), or make legal
 * calls that look like either ("correct"), or leave receives open ("open"). Each comment in capitals marks a
 * line that a test names. */
#include <mpi.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

enum { SIDE = 6 };

struct particle {
    int id;
    double mass;
};

static int rank, left, right, in[64], out[64], grid[SIDE][SIDE];
static const int ones[] = {1, 1, 1}, places[] = {0, 1, 2};
static MPI_Datatype column, particle;
static MPI_Request requests[200];
static MPI_Win window;

static MPI_Datatype committed(MPI_Datatype *type)
{
    MPI_Type_commit(type);
    return *type;
}

static MPI_Datatype pair_of(MPI_Datatype first, MPI_Datatype second)
{
    MPI_Datatype type;
    const MPI_Aint offsets[] = {0, offsetof(struct particle, mass)};
    MPI_Type_create_struct(2, ones, offsets, (MPI_Datatype[]){first, second}, &type);
    return committed(&type);
}

static MPI_Datatype patch(int row, int start, int rows, int columns, int order)
{
    MPI_Datatype type;
    const int sizes[] = {SIDE, SIDE}, lengths[] = {rows, columns}, starts[] = {row, start};
    MPI_Type_create_subarray(2, sizes, lengths, starts, order, MPI_INT, &type);
    return committed(&type);
}

static void wrong_types(void)
{
    for (int i = 0; i < 1000; i++) { /* One tag carries two types in turn, and late the wrong one. */
        MPI_Datatype type = i % 7 ? MPI_INT : MPI_FLOAT;
        MPI_Isend(out, 1, type, 0, 0, MPI_COMM_SELF, requests);                    /* LATE SEND */
        MPI_Recv(in, 1, i == 991 ? MPI_FLOAT : type, 0, 0, MPI_COMM_SELF, IGNORE); /* LATE RECEIVE */
        MPI_Wait(requests, IGNORE);
    }
    MPI_Datatype other = pair_of(MPI_INT, MPI_INT64_T);
    if (rank == 0)
        MPI_Send(out, 2, particle, 1, 5, WORLD); /* STRUCT SEND */
    if (rank == 1)
        MPI_Recv(in, 2, other, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, IGNORE);         /* STRUCT RECEIVE */
    MPI_Bcast(in, rank == 2 ? 1 : 2, rank == 2 ? MPI_DOUBLE : MPI_FLOAT, 0, WORLD); /* BROADCAST */
    MPI_Gatherv(out, 1, rank == 1 ? MPI_FLOAT : MPI_INT, in, ones, places, MPI_INT, 2, WORLD); /* GATHER */
    MPI_Win_fence(0, window);
    MPI_Put(out, 1, MPI_FLOAT, right, 0, 1, MPI_INT, window); /* PUT OF A FLOAT */
    MPI_Win_fence(0, window);
}

static void wrong_buffers(void)
{
    MPI_Isend(out, 1, MPI_INT, right, 1, WORLD, &requests[0]);
    MPI_Isend(grid, 1, column, right, 2, WORLD, &requests[1]); /* COLUMN */
    MPI_Wait(&requests[0], IGNORE);
    grid[SIDE - 1][0]++;
    MPI_Irecv(in, 2, MPI_INT, left, 1, WORLD, &requests[0]); /* FIRST RECEIVE */
    MPI_Recv(in + 1, SIDE, MPI_INT, left, 2, WORLD, IGNORE); /* SECOND RECEIVE */
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);           /* WAIT FOR BOTH */

    MPI_Iallreduce(out, in, 2, MPI_INT, MPI_SUM, WORLD, requests); /* REDUCTION */
    MPI_Bcast(in + 1, 1, MPI_INT, 0, MPI_COMM_SELF);               /* EARLY USE */
    MPI_Wait(requests, IGNORE);
    MPI_Iscatter(out, 2, MPI_INT, rank ? in : MPI_IN_PLACE, 2, MPI_INT, 0, WORLD, requests); /* SCATTER */
    out[5]++;
    MPI_Wait(requests, IGNORE); /* SCATTERED */
    MPI_Datatype row = patch(2, 1, 1, SIDE - 1, MPI_ORDER_C),
                 crossing = patch(1, 3, SIDE - 1, 1, MPI_ORDER_C);
    MPI_Sendrecv(grid, 1, row, right, 3, grid, 1, crossing, left, 3, WORLD, IGNORE); /* CROSSING */

    MPI_Put(out, 1, MPI_INT, right, 0, 1, MPI_INT, window); /* PUT */
    out[0]++;
    MPI_Get(in, 1, MPI_INT, right, 1, 1, MPI_INT, window); /* FIRST GET */
    MPI_Get(in, 1, MPI_INT, left, 1, 1, MPI_INT, window);  /* SECOND GET */
    MPI_Win_fence(0, window);                              /* FENCE */

    int *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MPI_Isend(page, 1, MPI_INT, 0, 4, MPI_COMM_SELF, requests); /* UNMAPPED */
    MPI_Recv(in, 1, MPI_INT, 0, 4, MPI_COMM_SELF, IGNORE);
    mprotect(page, 4096, PROT_NONE);
    MPI_Wait(requests, IGNORE); /* WAIT FOR IT */
}

/* On each of three tags, a receive that is never waited for takes the first message. */
static void open_receives(void)
{
    const int sources[] = {0, MPI_ANY_SOURCE, 0}, tags[] = {0, 1, MPI_ANY_TAG};
    MPI_Isend(out, 1, MPI_INT, 0, 9, MPI_COMM_SELF, requests);
    MPI_Recv(in, 1, MPI_FLOAT, 0, 9, MPI_COMM_SELF, IGNORE); /* BEFORE THE OPEN ONES */
    MPI_Wait(requests, IGNORE);
    for (int tag = 0; tag < 3; tag++) {
        MPI_Irecv(&in[1 + tag], 1, MPI_INT, sources[tag], tags[tag], MPI_COMM_SELF, requests);
        MPI_Send(out, 1, MPI_INT, 0, tag, MPI_COMM_SELF);
        for (int i = 0; i < 70; i++)
            MPI_Sendrecv(out, 1, MPI_FLOAT, 0, tag, in, 1, MPI_FLOAT, 0, tag, MPI_COMM_SELF, IGNORE);
    }
}

static void notes(void)
{
    MPI_Send(out, 1, MPI_INT, right, 1, WORLD); /* RING */
    MPI_Recv(in, 1, MPI_INT, left, 1, WORLD, IGNORE);
    for (int i = 0; i < 2 && rank == 0; i++)
        MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, 2, WORLD, IGNORE); /* RACE */
    if (rank > 0)
        MPI_Send(out, 1, MPI_INT, 0, 2, WORLD);
    if (rank == 1)
        MPI_Recv(in, 1, MPI_INT, 0, 3, WORLD, IGNORE);
    MPI_Bcast(in, 1, MPI_INT, 0, WORLD); /* EARLY RETURN */
    if (rank == 0)
        MPI_Send(out, 1, MPI_INT, 1, 3, WORLD);
    for (int i = 0; i < 40; i++) {
        MPI_Datatype type;
        MPI_Type_contiguous(2, MPI_INT, &type); /* LEAK */
        MPI_Bcast(in, 1, committed(&type), 0, MPI_COMM_SELF);
    }
}

static void exchange(int sent, MPI_Datatype type, int received, MPI_Datatype other)
{
    MPI_Sendrecv(out, sent, type, right, 0, in, received, other, left, 0, WORLD, IGNORE);
}

static void legal_types(void)
{
    MPI_Datatype many;
    MPI_Type_contiguous(3, particle, &many);
    exchange(1, committed(&many), 4, particle);
    exchange(1, MPI_INT, 1, particle);
    exchange(1, column, SIDE + 1, MPI_INT32_T);
    exchange(2, MPI_DOUBLE, 16, MPI_BYTE);
    exchange(8, MPI_PACKED, 2, MPI_INT);
    exchange(0, MPI_DOUBLE, 1, MPI_INT);
    exchange(2, MPI_DOUBLE, 1, MPI_C_DOUBLE_COMPLEX);
    exchange(1, MPI_DOUBLE_INT, 1, pair_of(MPI_DOUBLE, MPI_INT));
#if MPI_VERSION >= 4
    MPI_Type_vector_c(2, 1, 2, MPI_INT, &many);
    exchange(1, committed(&many), 2, MPI_INT);
#endif

    /* The receives of one tag end in another order than they began. */
    double reals[100];
    for (int i = 0; i < 130; i++) {
        void *buffer = i % 3 ? (void *)&reals[i - i / 3] : &in[i / 3];
        MPI_Irecv(buffer, 1, i % 3 ? MPI_DOUBLE : MPI_INT, i ? left : MPI_ANY_SOURCE, 1, WORLD, &requests[i]);
    }
    for (int i = 0; i < 130; i++)
        MPI_Send(out, 1, i % 3 ? MPI_DOUBLE : MPI_INT, right, 1, WORLD);
    for (int i = 129; i >= 0; i--)
        MPI_Wait(&requests[i], IGNORE);

    /* Each pair of ranks has its own type, and arguments that MPI ignores hold nonsense. */
    const int to_right[] = {right == 0, right == 1, right == 2},
              from_left[] = {left == 0, left == 1, left == 2};
    MPI_Alltoallv(out, to_right, places, rank ? MPI_INT : MPI_FLOAT, in, from_left, places,
                  left ? MPI_INT : MPI_FLOAT, WORLD);
    MPI_Gather(rank ? out : MPI_IN_PLACE, 1, rank ? MPI_INT : MPI_DOUBLE, in, 1, rank ? MPI_DOUBLE : MPI_INT,
               0, WORLD);
    MPI_Scatterv(out, rank ? NULL : ones, rank ? NULL : places, rank ? MPI_FLOAT : MPI_INT, in, 1, MPI_INT, 0,
                 WORLD);
}

static void legal_buffers(void)
{
    MPI_Datatype narrow;
    MPI_Type_create_resized(column, 0, 2 * sizeof(int), &narrow);
    MPI_Irecv(&grid[0][1], SIDE / 2, committed(&narrow), left, 2, WORLD, &requests[0]); /* The odd columns. */
    MPI_Isend(&grid[0][0], SIDE / 2, narrow, right, 2, WORLD, &requests[1]);
    MPI_Type_free(&narrow);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Sendrecv(grid, 1, patch(2, 0, 1, SIDE, MPI_ORDER_C), right, 2, grid, 1,
                 patch(0, 3, SIDE, 1, MPI_ORDER_FORTRAN), left, 2, WORLD, IGNORE);
    MPI_Sendrecv_replace(in, 1, MPI_INT, right, 2, left, 2, WORLD, IGNORE);

    /* Two sends read one buffer, the gaps of a column change, and a request is waited for through a copy. */
    MPI_Isend(grid, 1, column, right, 3, WORLD, &requests[0]);
    MPI_Isend(grid, 1, MPI_INT, right, 3, WORLD, &requests[1]);
    MPI_Isend(out, 1, MPI_INT, right, 3, WORLD, &requests[2]);
    grid[1][1]++;
    for (int i = 0; i < 3; i++)
        MPI_Recv(in, SIDE, MPI_INT, left, 3, WORLD, IGNORE);
    MPI_Request first = requests[0];
    requests[0] = requests[2];
    requests[2] = first;
    MPI_Wait(&requests[0], IGNORE);
    out[0]++;
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);

    MPI_Send_init(out, 1, MPI_INT, right, 4, WORLD, requests);
    for (int i = 0, done = 0; i < 2; i++, done = 0) {
        MPI_Start(requests);
        MPI_Recv(in, 1, MPI_INT, left, 4, WORLD, IGNORE);
        while (!done)
            MPI_Request_get_status(*requests, &done, IGNORE);
        out[0]++;
        MPI_Wait(requests, IGNORE);
    }

    MPI_Win_lock_all(0, window);
    MPI_Put(out, 1, MPI_INT, right, 0, 1, MPI_INT, window);
    MPI_Win_flush_local(right, window);
    out[0]++;
    MPI_Rget(out, 1, MPI_INT, right, 1, 1, MPI_INT, window, requests);
    MPI_Wait(requests, IGNORE);
    MPI_Fetch_and_op(out, in, MPI_INT, right, 2, MPI_NO_OP, window);
    out[0]++;
    MPI_Win_unlock_all(window);
    MPI_Bcast(in, 1, MPI_INT, 0, WORLD);
}

/* With MPI_IN_PLACE the root's own part is not moved, so it may work on that meanwhile. */
static void legal_own_part(void)
{
    void *own = rank == 1 ? MPI_IN_PLACE : in;
    MPI_Iscatter(out, 2, MPI_INT, own, 2, MPI_INT, 1, WORLD, requests);
    out[3]++;
    MPI_Wait(requests, IGNORE);
    MPI_Iscatterv(out, ones, places, MPI_INT, own, 1, MPI_INT, 1, WORLD, requests);
    out[1]++;
    MPI_Wait(requests, IGNORE);
    MPI_Igather(own, 1, MPI_INT, out, 1, MPI_INT, 1, WORLD, requests);
    MPI_Bcast(&out[1], 1, MPI_INT, 0, MPI_COMM_SELF);
    MPI_Wait(requests, IGNORE);
}

/* The status of a small send is the same as without the check. In MPICH it is undefined. */
static void legal_status(void)
{
    MPI_Status status;
    int is_cancelled;
    MPI_Isend(out, 1, MPI_INT, 0, 7, MPI_COMM_SELF, requests);
    MPI_Recv(in, 1, MPI_INT, 0, 7, MPI_COMM_SELF, IGNORE);
    MPI_Cancel(requests);
    MPI_Wait(requests, &status);
    MPI_Test_cancelled(&status, &is_cancelled);
    if (is_cancelled)
        MPI_Abort(WORLD, 1);
#ifdef OPEN_MPI
    if (status.MPI_SOURCE != MPI_PROC_NULL)
        MPI_Abort(WORLD, 2);
#endif
}

/* Only one sender can match each wildcard, no send needs a buffer, and no handles pile up. */
static void legal_order(void)
{
    for (int sender = 1; sender < 3; sender++) {
        if (rank == sender)
            MPI_Send(out, 1, MPI_INT, 0, 5, WORLD);
        if (rank == 0)
            MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, 5, WORLD, IGNORE);
        MPI_Barrier(WORLD);
    }
    if (rank == 1) {
        MPI_Ssend(out, 1, MPI_INT, 0, 6, WORLD);
        MPI_Send(out, 1, MPI_INT, 2, 6, WORLD);
    } else if (rank == 2) {
        MPI_Recv(in, 1, MPI_INT, 1, 6, WORLD, IGNORE);
        MPI_Send(out, 1, MPI_INT, 0, 6, WORLD);
    }
    for (int i = 0; i < 2 && rank == 0; i++)
        MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, 6, WORLD, IGNORE);
    for (int i = 0; i < 200; i++) {
        MPI_Datatype type;
        MPI_Type_vector(2, 1, 2, MPI_INT, &type);
        MPI_Bcast(in, 1, committed(&type), 0, MPI_COMM_SELF);
        MPI_Type_free(&type);
    }
}

int main(int argc, char **argv)
{
    int *cells;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    left = (rank + 2) % 3;
    right = (rank + 1) % 3;
    particle = pair_of(MPI_INT, MPI_DOUBLE);
    MPI_Type_vector(SIDE, 1, SIDE, MPI_INT, &column);
    MPI_Type_commit(&column);
    MPI_Win_allocate(4 * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &cells, &window);
    if (strcmp(argv[1], "errors") == 0) {
        wrong_types();
        wrong_buffers();
    } else if (strcmp(argv[1], "notes") == 0) {
        notes();
    } else if (strcmp(argv[1], "open") == 0) {
        open_receives();
    } else {
        legal_order();
        legal_types();
        legal_buffers();
        legal_own_part();
        legal_status();
    }
    MPI_Win_free(&window);
    return MPI_Finalize();
}
