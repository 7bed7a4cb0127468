/* With -DLIBRARY, entry points that jump into a driver which spins. Otherwise, a program whose ranks call
 * them. */
#ifdef LIBRARY

static __attribute__((noinline)) void spin(void)
{
    static volatile int done;
    while (!done)
        continue;
}

#define ENTRY(name)                                                                                          \
    __attribute__((no_icf)) void name(void)                                                                  \
    {                                                                                                        \
        spin();                                                                                              \
    }
ENTRY(cudaStreamSynchronize)
ENTRY(hipDeviceSynchronize)
ENTRY(zeEventHostSynchronize)
ENTRY(ncclGroupEnd)

#else

#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

void cudaStreamSynchronize(void), hipDeviceSynchronize(void), zeEventHostSynchronize(void),
    ncclGroupEnd(void);

int main(void)
{
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    printf("ready %d %d\n", rank, getpid());
    fflush(stdout);
    if (rank == 0)
        cudaStreamSynchronize(); /* CUDA */
    if (rank == 1)
        hipDeviceSynchronize(); /* HIP */
    if (rank == 2)
        zeEventHostSynchronize(); /* Level Zero */
    ncclGroupEnd();               /* NCCL */
    MPI_Finalize();
}

#endif
