/* Find MPICH's variables, by name where the library has its symbols and otherwise by their shape. */
#ifndef MPIQUEUES_MPICH_SEARCH_H
#define MPIQUEUES_MPICH_SEARCH_H

#include "mpich.h"

struct mpich_variable {
    const char *name;   /* Under which its place is remembered. */
    const char *symbol; /* If it has one of its own. */
    bool (*is_at)(const struct mpich *mpich, uint64_t address);
    /* Only some jobs have it, so a search that fails once MPI_Init is over is not made again. */
    bool is_optional;
};

/* The address, or 0. The library's writable segments are searched once for each build. */
uint64_t mpich_find_variable(struct mpich *mpich, const struct mpich_variable *variable);

struct mpich_text {
    const char *bytes;
    size_t length;
    uint64_t address; /* 0 until it is found. */
};

/* Finds where each text first occurs among the library's constants, in one pass. */
void mpich_find_texts(struct mpich *mpich, struct mpich_text *texts, size_t count);

#endif
