/* The wrappers that every variant of the library has. */
#define HOT_IS_BEHIND /* Those of hot.c, which exports them. */
#define WRAP_MPI3 KEEP
#define WRAP_MPI4 SKIP
#define WRAP_LARGE SKIP
#include "../wrap.h"
