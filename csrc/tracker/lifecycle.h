/* The start and the end of MPI in this process. Nothing happens in one that never starts it. */
#ifndef MPIQUEUES_TRACKER_LIFECYCLE_H
#define MPIQUEUES_TRACKER_LIFECYCLE_H

#include "functions.h"
#include "state.h"

MQT_SHARED bool mqt_synchronous; /* Standard sends are to be made as synchronous ones. */

/* Asked while the tracker is not active: whether this call starts MPI, and can be tracked. */
bool mqt_prepare(enum mqt_function function);
bool mqt_starts_mpi(enum mqt_function function);
/* `provided` is where the MPI has put the thread level, or 0. */
void mqt_initialized(int result, mqt_word provided);
void mqt_note_thread_level(int result, mqt_word provided);
void mqt_finalized(struct mqt_call *call, int result);
void mqt_note_session(void);
/* `pointer` is where the session's handle is. Without MPI_Init, tracking lasts while any session is open. */
void mqt_session_opened(int result, mqt_word pointer);
void mqt_close_session(mqt_word pointer);
void mqt_session_closed(void);

#endif
