/* track_states NAME: ranks that make known calls and then stay put. Tests find lines by their comments. */
#include <mpi.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
#define IGNORE_ALL MPI_STATUSES_IGNORE

static int rank, size, flag, in[1 << 18], out[1 << 18];
static MPI_Request requests[2048];

static void ready(void)
{
    printf("ready %d %d\n", rank, (int)getpid());
    (void)fflush(stdout);
}

static void rest(void)
{
    ready();
    for (;;)
        pause();
}

static MPI_Comm named(MPI_Comm comm, const char *name)
{
    if (comm != MPI_COMM_NULL)
        MPI_Comm_set_name(comm, name);
    return comm;
}

static MPI_Comm copy(const char *name)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    return named(comm, name);
}

static void operations(void)
{
    MPI_Datatype column;
    if (rank)
        rest();
    MPI_Type_vector(2, 3, 4, MPI_DOUBLE, &column);
    MPI_Type_commit(&column);
    MPI_Type_set_name(column, "column");
    MPI_Recv_init(in, 1, MPI_INT, 1, 20, WORLD, &requests[0]);
    MPI_Recv_init(in, 2, MPI_INT, 1, 21, WORLD, &requests[1]);
    MPI_Irecv(in + 100, 5, column, MPI_ANY_SOURCE, 22, WORLD, &requests[2]); /* columns */
    MPI_Type_free(&column);
    MPI_Type_contiguous(3, MPI_CHAR, &column); /* It is likely to get the same handle. */
    MPI_Type_commit(&column);
    MPI_Irecv(in + 500, 1, column, 1, MPI_ANY_TAG, WORLD, &requests[3]);
    MPI_Start(&requests[1]);
    MPI_Irecv(in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[4]);
    MPI_Send(out, 1, MPI_INT, 1, 30, WORLD);
    MPI_Issend(out, 7, MPI_INT, 1, 31, WORLD, &requests[5]);
    MPI_Group group;
    MPI_Comm_group(WORLD, &group);
    printf("handles %lu %lu %lu %lu %lu %lu\n", (long)(in + 100), (long)requests[2], (long)WORLD,
           (long)column, (long)group, (long)MPI_REQUEST_NULL);
    ready();
    MPI_Waitall(3, &requests[3], IGNORE_ALL); /* the wait */
}

/* Rank 0 sends tags 0 to 99, and rank 1 takes all but the last, in every way there is. */
static void traffic(void)
{
    MPI_Message message;
    int index, count, indices[2];
    for (int tag = 0; rank == 0 && tag < 100; tag++)
        MPI_Isend(out, tag % 3, MPI_INT, 1, tag, WORLD, &requests[tag]); /* numbered */
    if (rank == 0)
        MPI_Waitall(100, requests, IGNORE_ALL);
    for (int tag = 0; rank == 1 && tag < 99; tag++) {
        int source = tag % 2 ? MPI_ANY_SOURCE : 0, wanted = tag % 3 ? MPI_ANY_TAG : tag, way = tag % 13;
        MPI_Request pair[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
        if (way < 9)
            MPI_Irecv(in, 9, MPI_INT, source, wanted, WORLD, &pair[1]);
        flag = count = 0;
        while (way == 0 && !flag)
            MPI_Test(&pair[1], &flag, IGNORE);
        while (way == 1 && !flag)
            MPI_Testall(2, pair, &flag, IGNORE_ALL);
        while (way == 2 && !flag)
            MPI_Testany(2, pair, &index, &flag, IGNORE);
        while (way == 3 && !count)
            MPI_Testsome(2, pair, &count, indices, IGNORE_ALL);
        while (way == 4 && !flag)
            MPI_Request_get_status(pair[1], &flag, IGNORE);
        if (way == 4 || way == 5)
            MPI_Wait(&pair[1], IGNORE);
        if (way == 6)
            MPI_Waitall(2, pair, IGNORE_ALL);
        if (way == 7)
            MPI_Waitany(2, pair, &index, IGNORE);
        if (way == 8)
            MPI_Waitsome(2, pair, &count, indices, IGNORE_ALL);
        if (way == 9)
            MPI_Recv(in, 9, MPI_INT, source, wanted, WORLD, IGNORE);
        if (way == 10) {
            MPI_Mprobe(source, wanted, WORLD, &message, IGNORE);
            MPI_Mrecv(in, 9, MPI_INT, &message, IGNORE);
        }
        if (way == 11) {
            while (!flag)
                MPI_Improbe(source, wanted, WORLD, &flag, &message, IGNORE);
            MPI_Imrecv(in, 9, MPI_INT, &message, pair);
            MPI_Wait(pair, IGNORE);
        }
        if (way == 12)
            MPI_Sendrecv_replace(in, 9, MPI_INT, MPI_PROC_NULL, 0, source, wanted, WORLD, IGNORE);
    }
    MPI_Comm again = copy("again");
    if (rank == 0)
        MPI_Send_init(out, 1, MPI_INT, 1, 4, again, requests);
    else
        MPI_Recv_init(in, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, again, requests);
    for (int i = 0; i < 5; i++) {
        MPI_Startall(1, requests);
        MPI_Wait(requests, IGNORE);
    }
    MPI_Wait(requests, IGNORE);
    rest();
}

static void mishaps(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm cancelled = copy("cancelled"), freed = copy("freed"), truncated = copy("truncated"),
             refused = copy("refused");
    MPI_Comm gone = copy("gone");
    if (rank) {
        MPI_Send(out, 2, MPI_INT, 0, 1, truncated);
        rest();
    }
    MPI_Irecv(in, 1, MPI_INT, 1, 1, cancelled, &requests[0]);
    MPI_Irecv(in, 1, MPI_INT, 1, 2, cancelled, &requests[1]);
    MPI_Cancel(&requests[0]);
    MPI_Cancel(&requests[1]);
    MPI_Wait(&requests[0], IGNORE);
    MPI_Irecv(in, 1, MPI_INT, 1, 3, freed, &requests[2]);
    MPI_Request_free(&requests[2]);
    MPI_Recv(in, 1, MPI_INT, 1, 1, truncated, IGNORE);
    MPI_Send(out, 1, MPI_DATATYPE_NULL, 1, 4, refused);
    MPI_Send(out, 1, MPI_INT, 5, 4, refused);
    MPI_Irecv(in, 1, MPI_DATATYPE_NULL, 1, 4, refused, &requests[3]);
    MPI_Bcast(in, 1, MPI_INT, 5, refused);
    MPI_Send(out, 1, MPI_INT, 1, 5, refused);
    MPI_Irecv(in, 1, MPI_INT, 1, 6, gone, &requests[4]);
    MPI_Comm_free(&gone);
    rest();
}

static void misfits(void)
{
    MPI_Comm blocking = copy("blocking"), immediate = copy("immediate");
    MPI_Isend(out, 1, MPI_INT, 0, 1, blocking, &requests[1]);
    MPI_Recv(in, 1, MPI_INT, 0, 1, blocking, IGNORE);
    MPI_Irecv(in, 1, MPI_INT, 0, 1, immediate, requests);
    MPI_Send(out, 1, MPI_INT, 0, 1, immediate);
    MPI_Wait(requests, IGNORE);
    rest();
}

static void constructors(void)
{
    MPI_Comm comm, half, bridge;
    MPI_Group all, three;
    int next = (rank + 1) % size, previous = (rank + size - 1) % size, one = 1;
    for (int i = 0; i < 20; i++) {
        comm = copy("scratch");
        MPI_Comm_free(&comm);
    }
    if (rank == 0) /* Ids then differ between ranks. */
        MPI_Comm_dup(MPI_COMM_SELF, &comm);
    copy("dup");
    MPI_Comm_idup(WORLD, &comm, requests);
    MPI_Wait(requests, IGNORE);
    named(comm, "idup");
    MPI_Comm_split(WORLD, rank % 2, -rank, &half);
    named(half, "half");
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm);
    named(comm, "node");
    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 3, (int[]){3, 0, 1}, &three);
    MPI_Comm_create(WORLD, three, &comm);
    named(comm, "create");
    for (int i = 0; i < 2; i++) {
        if (rank != 2) {
            MPI_Comm_create_group(WORLD, three, 0, &comm);
            named(comm, i ? "group 2" : "group 1");
        }
        MPI_Intercomm_create(half, 0, WORLD, rank % 2 ? 2 : 3, 7, &bridge);
        named(bridge, i ? "bridge 2" : "bridge 1");
    }
    MPI_Intercomm_merge(bridge, rank % 2, &comm);
    named(comm, "merge");
    MPI_Bcast(in, 2, MPI_INT, rank % 2 ? 1 : rank == 0 ? MPI_ROOT : MPI_PROC_NULL, bridge);
    MPI_Cart_create(WORLD, 2, (int[]){2, 2}, (int[]){0, 0}, 0, &comm);
    MPI_Cart_sub(named(comm, "cart"), (int[]){0, 1}, &comm);
    named(comm, "row");
    MPI_Graph_create(WORLD, 4, (int[]){1, 2, 3, 4}, (int[]){1, 0, 3, 2}, 0, &comm);
    named(comm, "graph");
    MPI_Dist_graph_create_adjacent(WORLD, 1, &previous, &one, 1, &next, &one, MPI_INFO_NULL, 0, &comm);
    named(comm, "adjacent");
    rest();
}

static void collectives(void)
{
    MPI_Comm old = copy("old");
    if (rank == 0)
        MPI_Ibarrier(old, &requests[0]);
    MPI_Comm busy = copy("busy");
    for (int i = 0; i < 100; i++)
        MPI_Ibarrier(busy, &requests[1 + i]);
    MPI_Waitall(99, &requests[2], IGNORE_ALL);
    MPI_Bcast(in, 3, MPI_DOUBLE, 1, WORLD); /* broadcast */
    MPI_Gather(rank ? out : MPI_IN_PLACE, rank ? 2 : -1, rank ? MPI_INT : MPI_DATATYPE_NULL, in, 2, MPI_INT,
               0, WORLD);
    MPI_Scatter(out, rank ? -1 : 5, rank ? MPI_DATATYPE_NULL : MPI_INT, rank ? in : MPI_IN_PLACE,
                rank ? 5 : 0, MPI_INT, 0, WORLD);
    MPI_Reduce(out, in, 0, MPI_INT, MPI_MAX, 1, WORLD);
    if (rank)
        rest();
    MPI_Iallreduce(out, in, 4, MPI_INT, MPI_SUM, WORLD, &requests[2]);
    ready();
    MPI_Wait(&requests[2], IGNORE);
}

static void polls(void)
{
    MPI_Irecv(in, 1, MPI_INT, 1 - rank, 1, WORLD, &requests[0]);
    MPI_Irecv(in, 1, MPI_INT, 1 - rank, 2, WORLD, &requests[1]);
    MPI_Test(&requests[0], &flag, IGNORE);
    for (int i = 0;; i++) {
        if (rank)
            MPI_Iprobe(MPI_ANY_SOURCE, 3, WORLD, &flag, IGNORE);
        else
            MPI_Test(&requests[1], &flag, IGNORE); /* polling */
        if (i == 0)
            ready();
    }
}

static int no_status(void *state, MPI_Status *status)
{
    return MPI_SUCCESS;
}

static void generalized(void)
{
    MPI_Grequest_start(no_status, (MPI_Grequest_free_function *)no_status,
                       (MPI_Grequest_cancel_function *)no_status, NULL, &requests[0]);
    MPI_Irecv(in, 1, MPI_INT, 0, 1, WORLD, &requests[1]);
    ready();
    MPI_Waitany(2, requests, &flag, IGNORE);
}

static void vectors(void)
{
    static double in[64], out[64];
    const int counts[] = {3, 5}, own[] = {counts[rank], counts[rank]}, places[] = {0, 40};
    const MPI_Datatype types[] = {MPI_CHAR, MPI_INT}, own_types[] = {types[rank], types[rank]};
    const int *const ignored = (const int *)8;
    MPI_Gatherv(out, counts[rank], MPI_INT, in, rank ? ignored : counts, places, MPI_INT, 0, WORLD);
    MPI_Scatterv(out, rank ? counts : ignored, places, MPI_INT, in, counts[rank], MPI_INT, 1, WORLD);
    MPI_Allgatherv(MPI_IN_PLACE, 99, MPI_DATATYPE_NULL, in, counts, places, MPI_DOUBLE, WORLD);
    MPI_Alltoallv(out, counts, places, MPI_INT, in, own, places, MPI_INT, WORLD);
    MPI_Alltoallw(out, counts, places, types, in, own, places, own_types, WORLD);
    MPI_Reduce_scatter(out, in, counts, MPI_SHORT, MPI_MAX, WORLD);
    for (int tag = 0; tag < 10; tag++)
        MPI_Send(out, tag, MPI_INT, MPI_PROC_NULL, tag, WORLD); /* to nobody */
    rest();
}

static void windows(void)
{
    MPI_Win window;
    MPI_File file;
    MPI_Group all, other;
    MPI_Comm reversed;
    void *base;
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_File_open(WORLD, "track_states.dat", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_write_at_all(file, 8 * rank, out, 2, MPI_INT, IGNORE);
    MPI_File_write_shared(file, out, 1, MPI_INT, IGNORE);
    MPI_Win_allocate(64, 1, MPI_INFO_NULL, reversed, &base, &window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    MPI_Comm_group(reversed, &all);
    MPI_Group_incl(all, 1, (int[]){0}, &other);
    if (rank == 0)
        MPI_Win_post(other, 0, window);
    MPI_Group_free(&other);
    ready();
    if (rank == 0)
        MPI_Win_wait(window);
    MPI_Win_free(&window);
}

static int receive_last(MPI_Comm comm, int key, void *value, void *state)
{
    ready();
    return MPI_Recv(in, 1, MPI_INT, 1, 5, WORLD, IGNORE);
}

static int join_barrier(MPI_Comm comm, int key, void *value, void *state)
{
    return MPI_Barrier(WORLD); /* With optimisation, a jump. */
}

static void finalize(void)
{
    int key;
    if (rank == 0) {
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, receive_last, &key, NULL);
        MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
        MPI_Barrier(WORLD);
    } else {
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, join_barrier, &key, NULL);
        MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
        ready();
    }
    MPI_Finalize();
    for (;;)
        pause();
}

static void finalized(void)
{
    MPI_Sendrecv(out, 1, MPI_INT, 0, 3, in, 1, MPI_INT, 0, 3, WORLD, IGNORE);
    MPI_Finalize();
    rest();
}

static void both_send(void)
{
    MPI_Isend(out, 1, MPI_INT, 1 - rank, 1, WORLD, &requests[0]);
    MPI_Send_init(out, 1, MPI_INT, 1 - rank, 2, WORLD, &requests[1]);
    ready();
    MPI_Send(out, 1, MPI_INT, 1 - rank, 3, WORLD);
    for (;;)
        pause();
}

static void *chatter(void *argument)
{
    int tag = (int)(long)argument, buffer[2];
    MPI_Request pair[2];
    for (int i = 0; i < 300; i++) {
        MPI_Irecv(buffer, 1, MPI_INT, MPI_ANY_SOURCE, tag, WORLD, &pair[0]);
        MPI_Isend(buffer + 1, 1, MPI_INT, rank, tag, WORLD, &pair[1]);
        MPI_Waitall(2, pair, IGNORE_ALL);
    }
    return NULL;
}

static void *block(void *argument)
{
    MPI_Recv(in, 1, MPI_INT, 0, (int)(long)argument, WORLD, IGNORE);
    return NULL;
}

static void threads(void)
{
    pthread_t all[4];
    for (int round = 0; round < 10; round++) {
        for (long i = 0; i < 4; i++)
            pthread_create(&all[i], NULL, chatter, (void *)i);
        for (int i = 0; i < 4; i++)
            pthread_join(all[i], NULL);
    }
    pthread_create(&all[0], NULL, block, (void *)100);
    ready();
    block((void *)101);
}

static jmp_buf way_out;

static void jump(MPI_Comm *comm, int *code, ...)
{
    longjmp(way_out, 1);
}

static void escape(void)
{
    MPI_Errhandler handler;
    MPI_Comm risky = copy("risky");
    MPI_Comm_create_errhandler(jump, &handler);
    MPI_Comm_set_errhandler(risky, handler);
    if (!setjmp(way_out))
        MPI_Send(out, 1, MPI_DATATYPE_NULL, 0, 1, risky);
    MPI_Irecv(in, 1, MPI_INT, 0, 2, WORLD, requests);
    rest();
}

#if MPI_VERSION >= 4 && defined MPICH
static void mpi4(void)
{
    MPI_Bcast_c(in, 2, MPI_INT, 0, WORLD);
    MPI_Allreduce_init(out, in, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Start(&requests[0]);
    MPI_Wait(&requests[0], IGNORE);
    MPI_Isendrecv(out, 1, MPI_INT, 1 - rank, 1, in, 1, MPI_INT, 1 - rank, 1, WORLD, &requests[1]);
    MPI_Wait(&requests[1], IGNORE);
    MPI_Isendrecv(out, 1, MPI_INT, 1 - rank, 2, in, 1, MPI_INT, 1 - rank, 3, WORLD, &requests[1]);
    ready();
    MPI_Recv_c(in, (MPI_Count)1 << 33, MPI_BYTE, 1 - rank, 4, WORLD, IGNORE);
}

static void session(void)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "tag", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Finalize();
    ready();
    MPI_Recv(in, 1, MPI_INT, 0, 1, comm, IGNORE);
}
#endif

int main(int argc, char **argv)
{
    if (argc > 2) /* It will not get further than the next call. */
        dprintf(1, "ready %s %d\n", argv[2], getpid());
    MPI_Init_thread(&argc, &argv, strcmp(argv[1], "threads") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE,
                    &flag);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
#define CASE(name)                                                                                           \
    if (strcmp(argv[1], #name) == 0)                                                                         \
    name()
    CASE(operations);
    CASE(traffic);
    CASE(mishaps);
    CASE(misfits);
    CASE(constructors);
    CASE(collectives);
    CASE(polls);
    CASE(generalized);
    CASE(windows);
    CASE(vectors);
    CASE(finalize);
    CASE(finalized);
    CASE(both_send);
    CASE(threads);
    CASE(escape);
#if MPI_VERSION >= 4 && defined MPICH
    CASE(mpi4);
    CASE(session);
#endif
    return MPI_Abort(WORLD, 2);
}
