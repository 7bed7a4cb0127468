#include "functions.h"
#include "loader.h"
#include <dlfcn.h>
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

static mqt_code layers[MQT_FUNCTION_COUNT];

static int missing(void)
{
    enum { SOME_ERROR = 16 }; /* MPI_ERR_OTHER or MPI_ERR_INTERN, by the ABI. */
    return SOME_ERROR;
}

/* An MPI defines both names of a function in one library. */
static bool is_layer(const void *code, const char *profiling_name)
{
    const void *beneath = mqt_find_next(profiling_name);
    Dl_info upper, lower;
    return code != beneath && dladdr(code, &upper) && dladdr(beneath, &lower) &&
           upper.dli_fbase != lower.dli_fbase;
}

bool mqt_is_layered(enum mqt_function function, enum mqt_door door)
{
    return door == MQT_MPI && __atomic_load_n(&layers[function], __ATOMIC_RELAXED);
}

mqt_code mqt_resolve(enum mqt_function function, enum mqt_door door)
{
    if (mqt_is_layered(function, door))
        return __atomic_load_n(&layers[function], __ATOMIC_RELAXED);
    mqt_name profiling_name;
    (void)snprintf(profiling_name, sizeof profiling_name, "P%s", mqt_names[function]);
    const char *name = door == MQT_PMPI ? profiling_name : mqt_names[function];
    mqt_code code = (mqt_code)mqt_find_next(name);
    if (!code) {
        (void)fprintf(stderr,
                      "mpiqueues: %s was called, but no MPI library in this process has it; if this is "
                      "an MPI program, name its MPI with `mpiqueues track --mpicc`\n",
                      name);
        return (mqt_code)missing;
    }
    bool is_layered = door == MQT_MPI && is_layer((const void *)code, profiling_name);
    __atomic_store_n(is_layered ? &layers[function] : &mqt_resolved[function][door], code, __ATOMIC_RELAXED);
    return code;
}
