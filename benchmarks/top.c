/* usage: top FILE MICROSECONDS
 * A balanced job. In each step every rank works for so long, and then all meet. Rank 0 counts the steps in
 * FILE.
 *
 * The work is measured in time for which the rank was not interrupted, and not in instructions. So the job's
 * speed does not drift with the processor's, and falls by just the time that is taken from it. */
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define INTERRUPTION 1.5e-6 /* A longer gap between two readings of the clock is one. */
enum { DATA_BYTES = 1 << 23, LINE = 64, DEPTH = 15 };

struct shared {
    double steps, time;
    double waste; /* Set from outside: the share by which rank 1 must work longer. */
};

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* As in a real program, the stack is deep, and the data push all else out of the core's caches. */
static void work(double seconds, int depth)
{
    static volatile char data[DATA_BYTES];
    static size_t at;
    if (depth) {
        work(seconds, depth - 1);
        return;
    }
    for (double before = now(), after; seconds > 0; before = after) {
        data[at = (at + LINE) % DATA_BYTES]++;
        after = now();
        seconds -= after - before < INTERRUPTION ? after - before : 0;
    }
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    volatile struct shared *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[1], O_RDWR), 0);
    double seconds = atof(argv[2]) / 1e6;
    printf("ready %d %d\n", rank, (int)getpid());
    fflush(stdout);
    for (;;) {
        work(seconds * (rank == 1 ? 1 + shared->waste : 1), DEPTH);
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 0) {
            shared->steps += 1;
            shared->time = now();
        }
    }
}
