/* Whose code an address is in. Not to be called under the lock. */
#ifndef MPIQUEUES_TRACKER_MODULES_H
#define MPIQUEUES_TRACKER_MODULES_H

#include "functions.h"
#include "state.h"

enum mqt_owner { MQT_USER, MQT_BINDING, MQT_LIBRARY, MQT_TRACKER };

/* One executable segment. Generated code has an empty path. */
struct mqt_module {
    const struct mqt_module *next;
    uintptr_t start, size, bias;
    enum mqt_owner owner;
    bool has_python_sites; /* It is mpi4py's, in an interpreter that can be read. */
    const char *path;
};

/* The program uses MPI 4.1's calls by which it can learn, unseen, that requests are complete. */
MQT_SHARED bool mqt_peeks_unseen;

/* Those met so far, which hold every call site. The list only grows, so a signal handler may walk it. */
const struct mqt_module *mqt_modules(void);
/* Null if it has not been met. */
const struct mqt_module *mqt_known_module(uintptr_t address);
/* Null if there is no memory. */
const struct mqt_module *mqt_module_of(uintptr_t address);
/* Notes in the state if any of the user's modules imports a call that passes the tracker by, or sets a hook.
 */
void mqt_check_imports(void);
/* Whether any of the MPI's own modules refers to that name of the function. */
bool mqt_mpi_may_call(enum mqt_function function, enum mqt_door door);

#endif
