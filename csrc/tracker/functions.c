#include "functions.h"
#include "loader.h"
#include <stdio.h>

/* clang-format off */
const char *const mqt_names[MQT_NAME_COUNT] = {
    "",
#define ROW(level, kind, name, ...) "MPI_" #name,
#include "calls.def"
    "user-defined",
#define REDUCTION(upper, lower) "MPI_" #upper,
    MQT_REDUCTIONS(REDUCTION)
};
/* clang-format on */

mqt_code mqt_resolved[MQT_FUNCTION_COUNT][2];

static int missing(void)
{
    enum { SOME_ERROR = 16 }; /* MPI_ERR_OTHER or MPI_ERR_INTERN, by the ABI. */
    return SOME_ERROR;
}

mqt_code mqt_resolve(enum mqt_function function, enum mqt_door door)
{
    mqt_name name;
    (void)snprintf(name, sizeof name, "%s%s", door == MQT_PMPI ? "P" : "", mqt_names[function]);
    mqt_code code = (mqt_code)mqt_find_next(name);
    if (!code) {
        (void)fprintf(stderr,
                      "mpiqueues: %s was called, but no MPI library in this process has it; if this is "
                      "an MPI program, name its MPI with `mpiqueues track --mpicc`\n",
                      name);
        return (mqt_code)missing;
    }
    __atomic_store_n(&mqt_resolved[function][door], code, __ATOMIC_RELAXED);
    return code;
}
