/* usage: top FILE FIRST_US OTHER_US
 * In each step, rank 0 computes for FIRST_US of CPU time and the others for OTHER_US, and then all meet.
 * Rank 0 counts the steps in FILE. */
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    /* The number of steps, and the time at which the last one ended. */
    volatile double *shared =
        mmap(NULL, 2 * sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[1], O_RDWR), 0);
    double work = atof(argv[rank ? 3 : 2]) / 1e6;
    printf("ready %d %d\n", rank, (int)getpid());
    fflush(stdout);
    for (;;) {
        for (double end = cpu_seconds() + work; cpu_seconds() < end;) {
        }
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 0) {
            shared[0] += 1;
            shared[1] = MPI_Wtime();
        }
    }
}
