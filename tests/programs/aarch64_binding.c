/* With BINDING, a language binding. Otherwise a program that calls it from two places, and stays in the
 * second. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

void bound_receive(int source);

#ifdef BINDING
void bound_receive(int source)
{
    int buffer[16]; /* Never written, so its top keeps the return address that the loader saved there. */
    PMPI_Recv(buffer, 1, MPI_INT, source, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}
#else
int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    bound_receive(MPI_PROC_NULL);
    printf("ready 0 %d\n", (int)getpid());
    (void)fflush(stdout);
    bound_receive(0); /* stays */
    return MPI_Finalize();
}
#endif
