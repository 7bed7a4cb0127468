/* All that the tracker looks up by name. A test that has a stub for an MPI replaces loader.c.
 * Each function returns null for what is not there. None may be called under the lock. */
#ifndef MPIQUEUES_TRACKER_LOADER_H
#define MPIQUEUES_TRACKER_LOADER_H

/* The definition that the program would have reached without the tracker. */
void *mqt_find_next(const char *name);
/* A symbol that the MPI library itself defines, at the address that the program knows it by. */
void *mqt_find_in_mpi(const char *name);
/* A symbol of the program, or of a library that all modules see. */
void *mqt_find_global(const char *name);
const char *mqt_mpi_path(void);
/* A function of the compiler's unwinder, which is loaded on first use. */
void *mqt_find_unwinder(const char *name);

#endif
