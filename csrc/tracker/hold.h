/* Tell `mpiqueues watch` that this rank is about to die, and wait while it looks at the job.
 *
 * The rank keeps a pipe, which the node's collector opens through /proc. Notices go into it, and the rank is
 * held for as long as the collector keeps it open. So a collector that has gone holds nothing.
 * mpiqueues/targets/notices.py is the other end, and lists the fields. */
#ifndef MPIQUEUES_TRACKER_HOLD_H
#define MPIQUEUES_TRACKER_HOLD_H

#include "root.h"

/* Whether the job was started by `watch`. It holds for the launcher too. */
bool mqt_is_watched(void);
/* Makes the pipe, once. False if nobody watches, or if it was made before. */
bool mqt_open_notices(void);
/* Whether this is the process that made the pipe, and not a child of it. */
bool mqt_can_hold(void);

/* The rest is async-signal-safe. */

/* True for the first failure alone, which must go on to `mqt_hold`. A later one waits here for that. */
bool mqt_begin_failure(const char *kind);
void mqt_tell_text(const char *field, const char *text);
void mqt_tell_number(const char *field, int64_t number);
void mqt_hold(void);
/* If another thread is held, wait for it to end the rank, as it would have done by now. */
void mqt_yield_to_failure(void);
/* The rank is exiting, and has done all that MPI asks of it. */
void mqt_tell_finished(void);

#endif
