#include "behaviour.h"
#include <string.h>

enum { NEEDS_ALL = 1, TO_ROOT = 2, FROM_ROOT = 4, UNEVEN = 8, NO_DATA = 16, WORKS = 32, CALLBACKS = 64 };

static const struct {
    const char *name;
    unsigned traits;
} rows[] = {
#define MPI_CALL(name, kind, traits) {"MPI_" #name, traits},
#include "../../mpiqueues/model/calls.def"
};

bool mqt_runs_callbacks(enum mqt_function function)
{
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
        if (rows[i].traits & CALLBACKS && strcmp(rows[i].name, mqt_names[function]) == 0)
            return true;
    return false;
}
