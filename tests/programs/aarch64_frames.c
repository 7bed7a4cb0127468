/* Threads that stay in each kind of frame that is particular to aarch64, while the main one waits in
 * MPI_Recv. */
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noipa))

volatile int sink;
static pthread_barrier_t started;

/* Its return address never leaves x30. */
APART void leaf(void)
{
    for (;;)
        sink++;
}

/* Neither has call frame information. The first makes no frame record, though it moves the stack pointer. */
void bare_leaf(void);
void bare_caller(void);
__asm__(".text\n"
        ".type bare_leaf, %function\n"
        "bare_leaf: sub sp, sp, 48\n"
        "1: b 1b\n"
        ".size bare_leaf, . - bare_leaf\n"
        ".type bare_caller, %function\n"
        "bare_caller: stp x29, x30, [sp, -64]!\n"
        "mov x29, sp\n"
        "bl leaf\n"
        ".size bare_caller, . - bare_caller\n");

/* It is now in the PLT, now in the C library and now in the vDSO. */
APART void read_clock(void)
{
    struct timespec time;
    for (;;)
        clock_gettime(CLOCK_MONOTONIC, &time);
}

APART void handler(int number)
{
    for (sink = number;;)
        pause();
}

APART void interrupted(void)
{
    (void)signal(SIGUSR1, handler);
    (void)raise(SIGUSR1);
    sink = 0;
}

APART void *start(void *function)
{
    pthread_barrier_wait(&started);
    ((void (*)(void))function)();
    sink = 0;
    return NULL;
}

APART void receive(void)
{
    int data;
    register long kept __asm__("x27") = 0x1234abcd;
    __asm__ volatile("" : "+r"(kept));
    MPI_Recv(&data, 1, MPI_INT, 1, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    __asm__ volatile("" : "+r"(kept));
}

/* MPI_Finalize ends in a jump, so only this call's instruction names it. */
APART void finish(void)
{
    MPI_Finalize();
    sink = 0;
}

int main(int argc, char **argv)
{
    void (*const functions[])(void) = {leaf, bare_leaf, bare_caller, read_clock, interrupted};
    enum { COUNT = sizeof functions / sizeof *functions };
    int rank;
    pthread_t thread;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    pthread_barrier_init(&started, NULL, rank == 0 ? COUNT + 1 : 1);
    for (int i = 0; rank == 0 && i < COUNT; i++)
        pthread_create(&thread, NULL, start, (void *)functions[i]);
    pthread_barrier_wait(&started);
    printf("ready %d %d\n", rank, (int)getpid());
    (void)fflush(stdout);
    if (rank == 0)
        receive();
    finish();
    return 0;
}
