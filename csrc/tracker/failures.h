/* The ways other than a signal by which a rank ends a job: MPI_Abort, a fatal error, and an early exit. */
#ifndef MPIQUEUES_TRACKER_FAILURES_H
#define MPIQUEUES_TRACKER_FAILURES_H

#include "root.h"

MQT_SHARED bool mqt_awaits_failure;

/* Under `watch`, from the call that starts MPI on. It needs to know nothing of the MPI. */
void mqt_await_failure(void);
/* After MPI_Init, for an MPI whose interface is known. */
void mqt_catch_fatal_errors(void);
/* Holds the rank if its thread is the first to fail. `kind` is that of the notice. */
void mqt_give_up(const char *kind, int status);
void mqt_exiting(int status);

/* Our error handler stands in for MPI_ERRORS_ARE_FATAL, and the program never sees it. */
mqt_word mqt_error_handler_to_set(mqt_word handler);
void mqt_hide_error_handler(mqt_word comm, void *handler);

#endif
