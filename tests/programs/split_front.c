/* The front of an MPI that is split as Open MPI 6 is: a call here, and the objects in the library behind. */
#define _GNU_SOURCE
#include <dlfcn.h>

int PMPI_Comm_rank(void *comm, int *rank)
{
    int (*behind)(void *, int *) = (int (*)(void *, int *))dlsym(RTLD_NEXT, "PMPI_Comm_rank");
    return behind(comm, rank);
}
