/* The large-count forms. They are apart from the rest of MPI 4 because Open MPI 5 has only that rest. */
#define WRAP_MPI3 SKIP
#define WRAP_MPI4 SKIP
#define WRAP_LARGE KEEP
#include "../wrap.h"

const bool mqt_wraps_large_counts = true;
