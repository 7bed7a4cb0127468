/* A number for every function in calls.def and every reduction, and the way on to the MPI's own function. */
#ifndef MPIQUEUES_TRACKER_FUNCTIONS_H
#define MPIQUEUES_TRACKER_FUNCTIONS_H

#include "root.h"

/* In the order of MPICH's handles. */
/* clang-format off */
#define MQT_REDUCTIONS(X) \
    X(MAX, max) X(MIN, min) X(SUM, sum) X(PROD, prod) X(LAND, land) X(BAND, band) X(LOR, lor) X(BOR, bor) \
    X(LXOR, lxor) X(BXOR, bxor) X(MINLOC, minloc) X(MAXLOC, maxloc) X(REPLACE, replace) X(NO_OP, no_op)

enum mqt_function {
    MQT_NO_NAME,
#define ROW(level, kind, name, ...) MQT_##name,
#include "calls.def"
#undef ROW
    MQT_FUNCTION_COUNT,
    MQT_USER_REDUCTION = MQT_FUNCTION_COUNT,
#define REDUCTION(upper, lower) MQT_OP_##upper,
    MQT_REDUCTIONS(REDUCTION)
#undef REDUCTION
    MQT_NAME_COUNT,
    MQT_FIRST_COUNTED = MQT_Type_contiguous, /* From here on, calls are wrapped only to count handles. */
    MQT_REDUCTION_COUNT = MQT_NAME_COUNT - MQT_OP_MAX,
};
/* clang-format on */

/* Which of its two names a function was called by. */
enum mqt_door { MQT_MPI, MQT_PMPI };

typedef void (*mqt_code)(void);

MQT_SHARED const char *const mqt_names[MQT_NAME_COUNT];
MQT_SHARED mqt_code mqt_resolved[MQT_FUNCTION_COUNT][2];

/* The next definition of the same name. If there is none, a function that says so and returns an error. */
mqt_code mqt_resolve(enum mqt_function function, enum mqt_door door);
/* Whether that, once resolved, is a PMPI layer's and not the MPI's. */
bool mqt_is_layered(enum mqt_function function, enum mqt_door door);

/* The next definition if it is known to be the MPI's own, and otherwise null. */
MQT_INLINE mqt_code mqt_direct(enum mqt_function function, enum mqt_door door)
{
    return __atomic_load_n(&mqt_resolved[function][door], __ATOMIC_RELAXED);
}

MQT_INLINE mqt_code mqt_next(enum mqt_function function, enum mqt_door door)
{
    mqt_code code = mqt_direct(function, door);
    return MQT_RARELY(!code) ? mqt_resolve(function, door) : code;
}

#endif
