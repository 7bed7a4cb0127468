/* The calls that MPI 4 added, other than the large-count forms. A program that probes for one of these
 * with a weak symbol would find ours, so they are linked only into variants for MPIs that have them. */
#define WRAP_MPI3 SKIP
#define WRAP_MPI4 KEEP
#define WRAP_LARGE SKIP
#include "../wrap.h"

const bool mqt_wraps_mpi4 = true;
