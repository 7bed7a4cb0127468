#include "behaviour.h"
#include <string.h>
#include <strings.h>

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

bool mqt_is_file_call(enum mqt_function function)
{
    return strncmp(mqt_names[function], "MPI_File_", strlen("MPI_File_")) == 0;
}

/* Whether `name` is that of `blocking`, or of its non-blocking, persistent or large-count form. */
static bool is_form_of(const char *name, const char *blocking)
{
    name += strlen("MPI_");
    blocking += strlen("MPI_");
    name += *name == 'I';
    if (strncasecmp(name, blocking, strlen(blocking)) != 0)
        return false;
    name += strlen(blocking);
    if (strncmp(name, "_init", strlen("_init")) == 0)
        name += strlen("_init");
    return !*name || strcmp(name, "_c") == 0;
}

bool mqt_is_uneven(enum mqt_function function)
{
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
        if (rows[i].traits & UNEVEN && is_form_of(mqt_names[function], rows[i].name))
            return true;
    return false;
}
