/* The CPU time of what the tracker stands in the way of under `watch --track`. Each is the least of several
 * rounds. */
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { ROUNDS = 15 };

static int sink;
static sigjmp_buf back;
static int *volatile nowhere;

static void write_a_byte(void)
{
    write(sink, "", 1);
}

static void *nothing(void *unused)
{
    return unused;
}

static void run_a_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, nothing, NULL);
    pthread_join(thread, NULL);
}

static void jump_back(int number)
{
    siglongjmp(back, number);
}

static void fault(void)
{
    if (sigsetjmp(back, 1) == 0)
        *nowhere = 1;
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return 1e9 * (double)time.tv_sec + (double)time.tv_nsec;
}

static void measure(const char *name, void (*action)(void), int count)
{
    double least = 1e18;
    for (int round = 0; round < ROUNDS; round++) {
        double began = now();
        for (int i = 0; i < count; i++)
            action();
        double cost = (now() - began) / count;
        least = cost < least ? cost : least;
    }
    printf("%s %.1f\n", name, least);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    sink = open("/dev/null", O_WRONLY);
    signal(SIGSEGV, jump_back);
    measure("a write", write_a_byte, 50000);
    measure("a thread's whole life", run_a_thread, 100);
    measure("a SIGSEGV that the program handles", fault, 2000);
    return MPI_Finalize();
}
