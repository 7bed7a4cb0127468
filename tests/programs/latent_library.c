/* A library (-DLIBRARY) and its program (-DMAIN) each send a message that is never received. */
#include <mpi.h>

void _gfortran_caf_init(void);
void _gfortran_caf_finalize(void);

#ifdef LIBRARY
static MPI_Request request;

void _gfortran_caf_init(void)
{
    MPI_Init(0, 0);
}

static void say_farewell(void)
{
    MPI_Isend(0, 0, MPI_INT, 0, 1, MPI_COMM_WORLD, &request);
    MPI_Request_free(&request);
}

void _gfortran_caf_finalize(void)
{
    say_farewell();
    MPI_Finalize();
}
#endif

#ifdef MAIN
int main(void)
{
    MPI_Request own;
    _gfortran_caf_init();
    MPI_Isend(0, 0, MPI_INT, 0, 2, MPI_COMM_WORLD, &own);
    MPI_Request_free(&own);
    _gfortran_caf_finalize();
}
#endif
