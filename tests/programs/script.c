/* Makes the MPI calls that a file lists, so that a test can state a program and its truth side by side.
 *
 * A line is "RANK COMMAND NUMBER...", with "*" for every rank. Communicators are numbered by the script
 * (0 is MPI_COMM_WORLD), and requests in the order in which a rank makes them. -1 is a wildcard. */
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <unistd.h>

#define IS(name) (strcmp(command, name) == 0)
#define MESSAGE(peer, tag) calloc(a[3] + 1, 1), a[3], MPI_BYTE, peer, tag, comms[a[0]]
#define SEND MESSAGE(a[1], a[2])
#define SOURCE (a[1] < 0 ? MPI_ANY_SOURCE : a[1])
#define TAG (a[2] < 0 ? MPI_ANY_TAG : a[2])
#define RECEIVE MESSAGE(SOURCE, TAG)

static MPI_Comm comms[2048];
static MPI_Request requests[200000], chosen[200000];
static int rank, size, count, flag, steps_until_stall, in[64], out[64];

static void *compute(void *unused)
{
    for (;;)
        sleep(1);
    return unused;
}

/* Unlike `compute`, no look can find it awake. */
static void *doze(void *unused)
{
    sleep(3600);
    return unused;
}

static void *sleep_on_a_condition(void *unused)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&mutex);
    for (;;)
        pthread_cond_wait(&never, &mutex);
    return unused;
}

static void stall(void *from, void *to, int *length, MPI_Datatype *type)
{
    (void)from, (void)to, (void)length, (void)type;
    if (--steps_until_stall == 0)
        compute(NULL);
}

static jmp_buf back;

static void jump_back(void)
{
    longjmp(back, 1);
}

static int construct(const char *command, const int *a, const char *text)
{
    int next = (rank + 1) % size, previous = (rank + size - 1) % size, index[64], edges[64];
    for (int i = 0; i < size && i < 64; i++)
        index[i] = i + 1, edges[i] = (i + 1) % size;
    if (IS("dup"))
        MPI_Comm_dup(comms[a[1]], &comms[a[0]]);
    else if (IS("split"))
        MPI_Comm_split(comms[a[1]], a[2], a[3], &comms[a[0]]);
    else if (IS("inter"))
        MPI_Intercomm_create(comms[a[1]], 0, MPI_COMM_WORLD, a[2], 99, &comms[a[0]]);
    else if (IS("create_group")) { /* Of ranks a[1] and a[2]. */
        MPI_Group all, pair;
        MPI_Comm_group(MPI_COMM_WORLD, &all);
        MPI_Group_incl(all, 2, &a[1], &pair);
        MPI_Comm_create_group(MPI_COMM_WORLD, pair, 5, &comms[a[0]]);
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
    } else if (IS("from_group")) { /* Of all ranks. */
        MPI_Group all;
        MPI_Comm_group(MPI_COMM_WORLD, &all);
        MPI_Comm_create_from_group(all, "script", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comms[a[0]]);
#endif
    } else if (IS("cart"))
        MPI_Cart_create(MPI_COMM_WORLD, 2, &a[1], (int[]){1, 0}, 0, &comms[a[0]]);
    else if (IS("graph"))
        MPI_Graph_create(MPI_COMM_WORLD, size, index, edges, 0, &comms[a[0]]);
    else if (IS("dist_graph"))
        MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, &previous, in, 1, &next, in, MPI_INFO_NULL, 0,
                                       &comms[a[0]]);
    else if (IS("name"))
        MPI_Comm_set_name(comms[a[0]], text + 1);
    else if (IS("free"))
        MPI_Comm_free(&comms[a[0]]);
    else
        return 0;
    return 1;
}

static int communicate(const char *command, const int *a)
{
    MPI_Message message;
    MPI_Datatype vector;
    MPI_Op op;
    if (IS("send"))
        MPI_Send(SEND);
    else if (IS("ssend"))
        MPI_Ssend(SEND);
    else if (IS("bsend"))
        MPI_Bsend(SEND);
    else if (IS("isend"))
        MPI_Isend(SEND, &requests[count++]);
    else if (IS("issend"))
        MPI_Issend(SEND, &requests[count++]);
    else if (IS("recv"))
        MPI_Recv(RECEIVE, MPI_STATUS_IGNORE);
    else if (IS("irecv"))
        MPI_Irecv(RECEIVE, &requests[count++]);
    else if (IS("recv_init"))
        MPI_Recv_init(RECEIVE, &requests[count++]);
    else if (IS("irecv_vector")) { /* Of two blocks of three doubles. */
        MPI_Type_vector(2, 3, 4, MPI_DOUBLE, &vector);
        MPI_Type_commit(&vector);
        MPI_Irecv(calloc(a[3], 64), a[3], vector, SOURCE, TAG, comms[a[0]], &requests[count++]);
        MPI_Type_free(&vector);
    } else if (IS("sendrecv")) /* To a[1] with tag a[2], from a[4], or from nobody, with tag a[5]. */
        MPI_Sendrecv(calloc(a[3] + 1, 1), a[3], MPI_BYTE, a[1], a[2],
                     MESSAGE(a[4] < 0 ? MPI_PROC_NULL : a[4], a[5]), MPI_STATUS_IGNORE);
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
    else if (IS("isendrecv"))
        MPI_Isendrecv(calloc(a[3] + 1, 1), a[3], MPI_BYTE, a[1], a[2], MESSAGE(a[4], a[5]),
                      &requests[count++]);
#endif
    else if (IS("detach"))
        MPI_Buffer_detach(&(void *){NULL}, &flag);
    else if (IS("probe"))
        MPI_Probe(SOURCE, TAG, comms[a[0]], MPI_STATUS_IGNORE);
    else if (IS("mprobe"))
        MPI_Mprobe(SOURCE, TAG, comms[a[0]], &message, MPI_STATUS_IGNORE);
    else if (IS("iprobe_loop"))
        for (flag = 0; !flag;)
            MPI_Iprobe(SOURCE, TAG, comms[a[0]], &flag, MPI_STATUS_IGNORE);
    else if (IS("barrier"))
        MPI_Barrier(comms[a[0]]);
    else if (IS("ibarrier"))
        MPI_Ibarrier(comms[a[0]], &requests[count++]);
    else if (IS("allreduce"))
        MPI_Allreduce(in, out, 1, MPI_INT, MPI_SUM, comms[a[0]]);
    else if (IS("stalling_allreduce") && MPI_Op_create(stall, 1, &op) == MPI_SUCCESS) /* At step a[1]. */
        steps_until_stall = a[1], MPI_Allreduce(in, out, 1, MPI_INT, op, comms[a[0]]);
    else if (IS("bcast"))
        MPI_Bcast(in, 1 + a[2], MPI_INT, a[1], comms[a[0]]);
    else
        return 0;
    return 1;
}

/* With no numbers, a wait is for all of the rank's requests. */
static int complete(const char *command, const int *a, int given)
{
    if (IS("waitall") || IS("waitany")) {
        int length = given ? given : count;
        for (int i = 0; i < length; i++)
            chosen[i] = requests[given ? a[i] : i];
        if (IS("waitall"))
            MPI_Waitall(length, chosen, MPI_STATUSES_IGNORE);
        else
            MPI_Waitany(length, chosen, &flag, MPI_STATUS_IGNORE);
        for (int i = 0; i < length; i++)
            requests[given ? a[i] : i] = chosen[i];
    } else if (IS("wait"))
        MPI_Wait(&requests[a[0]], MPI_STATUS_IGNORE);
    else if (IS("test_loop")) /* With a[1] microseconds of sleep between the tests. */
        for (flag = 0; !flag; a[1] ? usleep(a[1]) : 0)
            MPI_Test(&requests[a[0]], &flag, MPI_STATUS_IGNORE);
    else if (IS("start"))
        MPI_Start(&requests[a[0]]);
    else if (IS("cancel"))
        MPI_Cancel(&requests[a[0]]);
    else
        return 0;
    return 1;
}

static int control(const char *command)
{
    pthread_t thread;
    MPI_Errhandler handler;
    if (IS("ready")) {
        printf("ready %d %d\n", rank, (int)getpid());
        (void)fflush(stdout);
    } else if (IS("compute"))
        compute(NULL);
    else if (IS("stop"))
        (void)raise(SIGSTOP);
    else if (IS("thread"))
        pthread_create(&thread, NULL, compute, NULL);
    else if (IS("sleeper"))
        pthread_create(&thread, NULL, sleep_on_a_condition, NULL);
    else if (IS("join") && pthread_create(&thread, NULL, doze, NULL) == 0)
        pthread_join(thread, NULL);
    else if (IS("flock"))
        flock(open("script.lock", O_CREAT | O_RDWR, 0600), LOCK_EX);
    else if (IS("write") && pipe(in) == 0) /* More than the pipe holds, so it returns only if cut short. */
        exit(write(in[1], calloc(1, 1 << 20), 1 << 20) > 0);
    else if (IS("jump")) {
        MPI_Comm_create_errhandler((MPI_Comm_errhandler_function *)jump_back, &handler);
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
        if (!setjmp(back))
            MPI_Recv(NULL, 1, MPI_INT, 1 - rank, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else if (IS("undumpable"))
        prctl(PR_SET_DUMPABLE, 0);
    else if (IS("finalize"))
        MPI_Finalize();
    else if (IS("exit"))
        exit(0);
    else
        return 0;
    return 1;
}

int main(int argc, char **argv)
{
    enum { BUFFER = 1 << 22 };
    char line[1024], who[16], command[32];
    FILE *script = fopen(argv[1], "r");
    MPI_Init_thread(&argc, &argv, getenv("THREAD_MULTIPLE") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &flag);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Buffer_attach(malloc(BUFFER), BUFFER);
    comms[0] = MPI_COMM_WORLD;
    while (script && fgets(line, sizeof line, script)) {
        int a[64] = {0}, given = 0, used = 0, step = 0;
        line[strcspn(line, "\n")] = '\0';
        if (sscanf(line, "%15s %31s%n", who, command, &used) != 2 || (*who != '*' && atoi(who) != rank))
            continue;
        while (given < 64 && sscanf(line + used, "%d%n", &a[given], &step) == 1)
            given++, used += step;
        if (!construct(command, a, line + used) && !communicate(command, a) && !complete(command, a, given) &&
            !control(command))
            return MPI_Abort(MPI_COMM_WORLD, 2);
    }
    MPI_Finalized(&flag);
    return flag ? 0 : MPI_Finalize();
}
