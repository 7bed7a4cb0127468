/* sound SEED FILE: a random program that is correct by construction, and slow in random places.
 *
 * Every rank draws the same numbers, so all agree on each phase and on who is slow in it. Many phases leave a
 * receive pending that has nothing to do with them, and that is served only afterwards. It runs until rank 0
 * gets SIGWINCH, which launchers leave alone. */
#include <mpi.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
enum { LARGE = 1 << 19, EARLY_TAG = 90 };

static int rank, size, left, right, threaded, slow_rank, slow_milliseconds, reduction_steps;
static _Alignas(65536) int buffers[4 * LARGE];
static int *const out = buffers, *const in = buffers + 2 * LARGE;
static unsigned seed;
static volatile sig_atomic_t stopping;
static MPI_Datatype strided;
static MPI_Comm pair, copy, helpers = WORLD;
static sem_t due;
static MPI_Op slow_sum;
static const char *path;

/* These are in stall.c, if that is preloaded. */
__attribute__((weak)) void stall_start(int rank, void *pages, size_t size);
__attribute__((weak)) void stall_between_phases(void);

static void stop(int number)
{
    stopping = number;
}

static int draw(int limit)
{
    return rand_r(&seed) / 8 % limit;
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double end_of_delay(void)
{
    return now() + (rank == slow_rank ? slow_milliseconds / 1e3 : 0);
}

static void delay(void)
{
    for (double end = end_of_delay(); now() < end;)
        if (slow_milliseconds % 2)
            usleep(5000);
}

static void add_slowly(void *from, void *to, int *count, MPI_Datatype *type)
{
    (void)type;
    /* Either every rank is slow, or only one is, and only in its second step, by when others have left. */
    int is_slow = slow_milliseconds % 2 || (rank == slow_rank && ++reduction_steps > 1);
    for (double end = now() + is_slow * slow_milliseconds / 2e3; now() < end;) {
    }
    for (int i = 0; i < *count; i++)
        ((int *)to)[i] += ((int *)from)[i];
}

/* All ranks but one wait for the next. `hold` is what the first does before it starts. */
static void pass_token(void (*hold)(void))
{
    if (rank == slow_rank)
        hold();
    else
        MPI_Recv(in, 1, MPI_INT, left, 1, WORLD, MPI_STATUS_IGNORE);
    MPI_Ssend(out, 1, MPI_INT, right, 1, WORLD);
    if (rank == slow_rank)
        MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, MPI_STATUS_IGNORE);
}

static void token(void)
{
    pass_token(delay);
}

static void talk_to_nobody(void)
{
    MPI_Request none[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    for (double end = end_of_delay(); now() < end;)
        for (int i = 0; i < 200; i++) {
            MPI_Sendrecv(out, 1, MPI_INT, MPI_PROC_NULL, 0, in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD,
                         MPI_STATUS_IGNORE);
            MPI_Irecv(in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &none[1]);
            MPI_Waitall(2, none, MPI_STATUSES_IGNORE);
            MPI_Wait(&none[0], MPI_STATUS_IGNORE);
        }
}

static void null_requests(void)
{
    pass_token(talk_to_nobody);
}

static void pack_for_self(void)
{
    for (double end = end_of_delay(); now() < end;)
        MPI_Sendrecv(out, 1, strided, 0, 0, in, 1, strided, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
}

static void derived_types(void)
{
    pass_token(pack_for_self);
    MPI_Sendrecv_replace(out, 1, strided, right, 2, left, 2, copy, MPI_STATUS_IGNORE);
}

static void halo(void)
{
    MPI_Request requests[5] = {MPI_REQUEST_NULL};
    int count = draw(2) ? LARGE : 1, one_by_one = draw(2), index;
    MPI_Irecv(in, count, MPI_INT, left, 3, WORLD, &requests[1]);
    MPI_Irecv(in + LARGE, count, MPI_INT, right, 4, WORLD, &requests[2]);
    delay();
    MPI_Isend(out, count, MPI_INT, right, 3, WORLD, &requests[3]);
    MPI_Issend(out, count, MPI_INT, left, 4, WORLD, &requests[4]);
    for (int i = 0; one_by_one && i < 4; i++)
        MPI_Waitany(5, requests, &index, MPI_STATUS_IGNORE);
    MPI_Waitall(5, requests, MPI_STATUSES_IGNORE);
}

static void probes(void)
{
    MPI_Request request;
    delay();
    MPI_Isend(out, 1, MPI_INT, right, 5, copy, &request);
    MPI_Probe(left, 5, copy, MPI_STATUS_IGNORE);
    MPI_Recv(in, 1, MPI_INT, left, 5, copy, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void collectives(void)
{
    int which = draw(5), root = draw(size), count = draw(2) ? LARGE / size : 1;
    MPI_Comm made;
    delay();
    if (which == 0)
        MPI_Bcast(out, count, MPI_INT, root, WORLD);
    else if (which == 1)
        MPI_Reduce(out, in, 1, MPI_INT, slow_sum, root, copy);
    else if (which == 2)
        MPI_Allreduce(out, in, 1, MPI_INT, slow_sum, WORLD);
    else if (which == 3)
        MPI_Alltoall(out, count, MPI_INT, in, count, MPI_INT, WORLD);
    else if (MPI_Comm_split(WORLD, rank % 2, 0, &made) == MPI_SUCCESS)
        MPI_Comm_free(&made);
}

/* Rank 0 drives the collective on while it waits for a message that is sent only after it. */
static void non_blocking_collective(void)
{
    MPI_Request request;
    delay();
    MPI_Iallreduce(out, in, 1, MPI_INT, slow_sum, copy, &request);
    if (rank == 0)
        MPI_Recv(in + 1, 1, MPI_INT, 1, 6, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank == 1)
        MPI_Send(out, 1, MPI_INT, 0, 6, WORLD);
}

/* Only ranks 0 and 1 are neighbours. The others enter once those are through. */
static void neighbours(void)
{
    if (rank > 1)
        MPI_Recv(in, 1, MPI_INT, 0, 7, WORLD, MPI_STATUS_IGNORE);
    delay();
    MPI_Neighbor_alltoall(out, 1, strided, in, 1, strided, pair);
    for (int other = 2; rank == 0 && other < size; other++)
        MPI_Send(out, 1, MPI_INT, other, 7, WORLD);
}

static void windows(void)
{
    MPI_Win window;
    int *cell;
    MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &cell, &window);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    MPI_Fetch_and_op(out, in, MPI_INT, 0, 0, MPI_SUM, window);
    MPI_Win_flush(0, window);
    delay();
    MPI_Win_unlock(0, window);
    MPI_Barrier(WORLD);
    MPI_Win_fence(0, window);
    MPI_Put(out, 1, MPI_INT, right, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
}

/* Ranks queue for locks of every kind, while the one that is slow holds its own. */
static void contended_locks(void)
{
    MPI_Win window;
    int *cell, target = draw(size), sharer = draw(size + 1), flushes = draw(2), locks_all = draw(2);
    MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &cell, &window);
    for (int round = 0; round < 2; round++) {
        if (rank == sharer && locks_all)
            MPI_Win_lock_all(0, window);
        else
            MPI_Win_lock(rank == sharer ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, target, 0, window);
        MPI_Get(in, 1, MPI_INT, target, 0, 1, MPI_INT, window);
        if (flushes)
            MPI_Win_flush(target, window);
        if (!round)
            delay();
        if (rank == sharer && locks_all)
            MPI_Win_unlock_all(window);
        else
            MPI_Win_unlock(target, window);
    }
    MPI_Barrier(WORLD);
    /* The holder waits in MPI for a rank that is outside it, while a third waits for the lock. */
    int holder = (slow_rank + 1) % size;
    if (rank == holder)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, holder, 0, window);
    MPI_Barrier(WORLD);
    delay();
    if (rank == slow_rank) {
        MPI_Send(out, 1, MPI_INT, holder, 8, WORLD);
    } else if (rank == holder) {
        MPI_Recv(in, 1, MPI_INT, slow_rank, 8, WORLD, MPI_STATUS_IGNORE);
        MPI_Win_unlock(holder, window);
    } else {
        MPI_Win_lock(MPI_LOCK_SHARED, holder, 0, window);
        MPI_Get(in, 1, MPI_INT, holder, 0, 1, MPI_INT, window);
        MPI_Win_flush(holder, window);
        MPI_Win_unlock(holder, window);
    }
    MPI_Win_free(&window);
}

static void post_and_start(void)
{
    MPI_Win window;
    MPI_Group everyone, origin, target;
    int *cell, slow_step = draw(3);
    MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &cell, &window);
    MPI_Comm_group(WORLD, &everyone);
    MPI_Group_incl(everyone, 1, &left, &origin);
    MPI_Group_incl(everyone, 1, &right, &target);
    for (int round = 0; round < 3; round++) {
        if (round == 1 && slow_step == 0)
            delay();
        MPI_Win_post(origin, 0, window);
        MPI_Win_start(target, 0, window);
        MPI_Put(out, 1, MPI_INT, right, 0, 1, MPI_INT, window);
        if (round == 1 && slow_step == 1)
            delay();
        MPI_Win_complete(window);
        if (round == 1 && slow_step == 2)
            delay();
        MPI_Win_wait(window);
    }
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
    MPI_Group_free(&everyone);
    MPI_Win_free(&window);
}

static void files(void)
{
    MPI_File file;
    MPI_Request request;
    MPI_File_open(WORLD, path, MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_iwrite_at(file, (MPI_Offset)rank * 4 * LARGE, out, LARGE, MPI_INT, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    delay();
    MPI_File_write_at_all(file, (MPI_Offset)rank * 4 * LARGE, out, LARGE, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

static void *take_a_step(void *unused)
{
    for (volatile int i = 0; i < 5000; i++) {
    }
    return unused;
}

static void *work_then_send(void *unused)
{
    pthread_t step;
    for (double end = end_of_delay(); now() < end;)
        if (slow_milliseconds % 2)
            usleep(1000 * slow_milliseconds);
        else if (pthread_create(&step, NULL, take_a_step, NULL) == 0)
            pthread_join(step, NULL);
    MPI_Send(out, 1, MPI_INT, right, 8, helpers);
    return unused;
}

static void ring(int number)
{
    (void)number;
    sem_post(&due);
}

static void *send_when_woken(void *unused)
{
    while (sem_wait(&due) != 0) {
    }
    MPI_Send(out, 1, MPI_INT, right, 8, helpers);
    return unused;
}

/* Every main thread waits for the next, and only a helper can set them going. */
static void wait_for_helper(void *(*task)(void *))
{
    pthread_t helper;
    if (rank == slow_rank)
        pthread_create(&helper, NULL, task, NULL);
    MPI_Recv(in, 1, MPI_INT, left, 8, helpers, MPI_STATUS_IGNORE);
    if (rank == slow_rank)
        pthread_join(helper, NULL);
    else
        MPI_Send(out, 1, MPI_INT, right, 8, helpers);
}

static void helper_thread(void)
{
    if (threaded)
        wait_for_helper(work_then_send);
}

static void timer(void)
{
    if (threaded && rank == slow_rank) {
        signal(SIGALRM, ring);
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 1000L * (slow_milliseconds + 100)}}, NULL);
    }
    if (threaded)
        wait_for_helper(send_when_woken);
    signal(SIGALRM, SIG_DFL);
}

#if OMPI_MAJOR_VERSION >= 5 || MPICH_NUMVERSION >= 40100000
static MPI_Session session;

/* Only the session allows threads, and the helpers use its communicator. */
static int open_session(void)
{
    MPI_Info info;
    MPI_Group group;
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "MPI_THREAD_MULTIPLE");
    MPI_Info_set(info, "mpi_thread_support_level", "MPI_THREAD_MULTIPLE");
    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "helpers", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &helpers);
    MPI_Group_free(&group);
    return 1;
}

static void close_session(void)
{
    MPI_Comm_free(&helpers);
    MPI_Session_finalize(&session);
}
#else
#define open_session() 0
#define close_session() (void)0
#endif

static void run_phase(void)
{
    static void (*const phases[])(void) = {
        token,          null_requests, derived_types, halo,          probes,
        collectives,    collectives,   neighbours,    windows,       contended_locks,
        post_and_start, files,         helper_thread, helper_thread, non_blocking_collective,
        timer,
    };
    MPI_Request early = MPI_REQUEST_NULL;
    int phase = draw(sizeof phases / sizeof *phases), has_early = draw(3), late;
    slow_rank = draw(size);
    reduction_steps = 0;
    slow_milliseconds = draw(12) ? draw(8) : 100 + draw(200);
    if (stall_between_phases)
        stall_between_phases();
    if (has_early)
        MPI_Irecv(&late, 1, MPI_INT, right, EARLY_TAG, WORLD, &early);
    phases[phase]();
    if (has_early)
        MPI_Send(out, 1, MPI_INT, left, EARLY_TAG, WORLD);
    MPI_Wait(&early, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    int provided;
    seed = (unsigned)atoi(argv[1]);
    path = argv[2];
    threaded = seed % 2;
    int has_session = seed % 4 == 3 && open_session();
    MPI_Init_thread(&argc, &argv, threaded && !has_session ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
                    &provided);
    sem_init(&due, 0, 0);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    left = (rank + size - 1) % size;
    right = (rank + 1) % size;
    MPI_Type_vector(LARGE, 1, 2, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    MPI_Op_create(add_slowly, 1, &slow_sum);
    MPI_Comm_dup(WORLD, &copy);
    int other = 1 - rank, degree = rank < 2;
    MPI_Dist_graph_create_adjacent(WORLD, degree, &other, MPI_UNWEIGHTED, degree, &other, MPI_UNWEIGHTED,
                                   MPI_INFO_NULL, 0, &pair);
    if (stall_start)
        stall_start(rank, buffers, sizeof buffers);
    signal(SIGWINCH, stop);
    printf("ready %d %d\n", rank, (int)getpid());
    (void)fflush(stdout);
    for (int done = 0; !done;) {
        for (int i = 0; i < 4; i++)
            run_phase();
        done = stopping;
        MPI_Bcast(&done, 1, MPI_INT, 0, WORLD);
    }
    if (has_session)
        close_session();
    return MPI_Finalize();
}
