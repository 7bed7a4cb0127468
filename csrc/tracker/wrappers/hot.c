/* The HOT rows of MPI 3, without the check's steps. Under a check or a PMPI layer, they
 * go on to the general wrappers of mpi3.c. */
#define MQT_WITHOUT_CHECK
#define WRAP_MPI3 KEEP
#define WRAP_MPI4 SKIP
#define WRAP_LARGE SKIP
#include "../wrap.h"
