/* The same calls in C++, and one after an exception. */
#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#include "arguments.c"
