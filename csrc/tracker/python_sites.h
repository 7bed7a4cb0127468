/* Find the line of Python behind a call from mpi4py. */
#ifndef MPIQUEUES_TRACKER_PYTHON_SITES_H
#define MPIQUEUES_TRACKER_PYTHON_SITES_H

#include "state.h"

/* The address of the record of the innermost line outside mpi4py, or else `caller`. Only if `mqt_has_python`,
 * and not under the lock. */
uintptr_t mqt_python_site(const struct mqt_thread *thread, uintptr_t caller);

#endif
