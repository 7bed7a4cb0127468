/* Each rank probes for a message from the next. No queue shows that, so it must come from the caller's code.
 */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int rank, size;

__attribute__((noipa)) static int probe(int tag)
{
    MPI_Probe((rank + 1) % size, tag + 70000, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return tag;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    printf("ready %d %d\n", rank, (int)getpid());
    (void)fflush(stdout);
    return probe(7);
}
