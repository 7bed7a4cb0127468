/* Rank 1 fails in the way that the first argument names, while the others wait for it. */
#define _GNU_SOURCE
#include <assert.h>
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static int rank, *nowhere;
static const char *way;
static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_barrier_t both;
static sigjmp_buf back;

static int is(const char *name)
{
    return strcmp(way, name) == 0;
}

static void *crash(void *unused)
{
    *nowhere = 1; /* the null write */
    return NULL;
}

static void *recurse(void *depth)
{
    volatile char room[1000] = {0};
    return (char *)recurse((char *)depth + 1) + room[0];
}

static void *lock_both(void *first)
{
    pthread_mutex_lock(&locks[first != NULL]);
    pthread_barrier_wait(&both);
    pthread_mutex_lock(&locks[first == NULL]); /* the second lock */
    return NULL;
}

static void in_thread(void *(*routine)(void *))
{
    pthread_t thread;
    pthread_create(&thread, NULL, routine, NULL);
    if (routine == lock_both)
        lock_both(&thread);
    pthread_join(thread, NULL);
}

static void give_up(int number)
{
    write(1, "handler ran\n", 12);
    _exit(42);
}

static void raise_again(int number)
{
    write(1, "handler ran\n", 12);
    signal(number, SIG_DFL);
    raise(number);
}

static void jump_back(int number, siginfo_t *info, void *context)
{
    stack_t stack;
    sigaltstack(NULL, &stack);
    siglongjmp(back, info->si_addr == NULL && !(stack.ss_flags & SS_ONSTACK) ? 1 : 2);
}

/* As Julia and the JVM do. It is shown only its own settings, and so is a program that asks for MPI's. */
static void survive(void)
{
    struct sigaction action = {.sa_sigaction = jump_back, .sa_flags = SA_SIGINFO | SA_RESETHAND}, now;
    MPI_Errhandler handler;
    for (int round = 0; round < 100; round++) {
        sigaction(SIGSEGV, &action, NULL);
        sigaction(SIGSEGV, NULL, &now);
        assert(now.sa_sigaction == jump_back && !(now.sa_flags & SA_ONSTACK));
        int how = sigsetjmp(back, 1);
        if (how == 0)
            crash(NULL);
        sigaction(SIGSEGV, NULL, &now);
        assert(how == 1 && now.sa_handler == SIG_DFL);
        MPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler);
        assert(handler == MPI_ERRORS_ARE_FATAL);
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
        assert(MPI_Send(NULL, 0, MPI_INT, 99, 0, MPI_COMM_WORLD) != MPI_SUCCESS);
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
        MPI_Errhandler_free(&handler);
    }
}

static void await_file(const char *name)
{
    while (access(name, F_OK) != 0)
        usleep(10000);
}

static void fail(void)
{
    double row[10];
    MPI_Request request;
    if (is("handler") || is("raise"))
        signal(SIGSEGV, is("raise") ? raise_again : give_up);
    if (is("later"))
        await_file("go");
    if (is("null") || is("handler") || is("raise") || is("later") || is("alike"))
        crash(NULL); /* the call */
    if (is("thread"))
        in_thread(crash);
    if (is("overflow"))
        recurse(NULL);
    if (is("thread-overflow"))
        in_thread(recurse);
    if (is("assert"))
        assert(rank != 1);
    if (is("abort"))
        MPI_Abort(MPI_COMM_WORLD, 7);
    if (is("exit"))
        exit(9);
    if (is("truncate")) {
        MPI_Irecv(row, 10, MPI_DOUBLE, MPI_ANY_SOURCE, 3, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    while (is("leak")) {
        memset(malloc(4 << 20), 1, 4 << 20);
        usleep(50000);
    }
    if (is("locks"))
        in_thread(lock_both);
    if (is("survive"))
        survive();
    if (is("wait"))
        await_file("go"); /* the wait */
}

/* The second argument is the rank that fails, and the third after how many microseconds. */
static void crash_at_random(char **arguments)
{
    int victim = atoi(arguments[2]);
    double end = MPI_Wtime() + atof(arguments[3]) / 1e6, sum;
    while (rank != victim || MPI_Wtime() < end)
        MPI_Allreduce(&end, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    way = arguments[4];
    if (is("kill"))
        raise(SIGKILL);
    if (is("assert"))
        assert(rank != victim);
    fail();
}

static void finalize(void)
{
    MPI_Finalize();
}

int main(int count, char **arguments)
{
    double row[12] = {0};
    way = arguments[1];
    const char *number = getenv("OMPI_COMM_WORLD_RANK") ?: getenv("PMI_RANK") ?: "0";
    if (is("late")) {
        printf("ready %s %d\n", number, getpid());
        fflush(stdout);
        if (atoi(number) == 1)
            await_file("go");
    }
    atexit(is("survive") ? finalize : (void (*)(void))getpid);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    pthread_barrier_init(&both, NULL, 2);
    printf("ready %d %d\n", is("alone") ? atoi(number) : rank, getpid());
    fflush(stdout);
    MPI_Barrier(MPI_COMM_WORLD);
    if (is("random"))
        crash_at_random(arguments);
    if (is("truncate") && rank == 0)
        MPI_Send(row, 12, MPI_DOUBLE, 1, 3, MPI_COMM_WORLD); /* the long send */
    if (is("alike") && rank == 3)
        abort();
    if (is("fifo") && (mkfifo("table", 0600), 1))
        open("table", O_RDONLY); /* the open */
    if (is("alone"))
        await_file("go");
    while (is("loop") && access("go", F_OK) != 0)
        MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1 || (is("alike") && rank == 2))
        fail();
    MPI_Barrier(MPI_COMM_WORLD); /* the last barrier */
    if (!is("survive"))
        MPI_Finalize();
}
