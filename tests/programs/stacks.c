/* Rank 0 waits in an inlined function, beside a thread of its own. Rank 1 finalizes by a jump, at exit. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void *idle(void *nothing)
{
    for (;;)
        pause();
    return nothing;
}

static void shut_down(void)
{
    MPI_Finalize();
}

static inline __attribute__((always_inline)) void receive(void)
{
    int data;
    MPI_Recv(&data, 1, MPI_INT, 1, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static __attribute__((noinline)) void exchange(void)
{
    register long kept __asm__("r13") = 0x1234abcd;
    __asm__ volatile("" : "+r"(kept));
    receive(); /* inlined here */
    __asm__ volatile("" : "+r"(kept));
}

int main(int argc, char **argv)
{
    int rank;
    pthread_t thread;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    pthread_create(&thread, NULL, idle, NULL);
    printf("ready %d %d\n", rank, (int)getpid());
    (void)fflush(stdout);
    (void)atexit(shut_down);
    if (rank == 0)
        exchange();
    return 0;
}
