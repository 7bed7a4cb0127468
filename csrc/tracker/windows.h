/* Whom a window's call is aimed at, and the locks and epochs that follow. Each function takes the lock.
 * `rank` is one of the window's, or MQT_ANY in a call that is aimed at a group. */
#ifndef MPIQUEUES_TRACKER_WINDOWS_H
#define MPIQUEUES_TRACKER_WINDOWS_H

#include "state.h"

enum mqt_targets { MQT_EVERYONE, MQT_ACCESS, MQT_EXPOSURE };

/* A call starts with one of these. */
void mqt_aim_at_rank(struct mqt_call *call, mqt_word window, int rank);
void mqt_aim_at(struct mqt_call *call, mqt_word window, enum mqt_targets targets);
/* Keeps the group for the call that closes the epoch, and aims at it. */
void mqt_open_epoch(struct mqt_call *call, mqt_word window, enum mqt_targets targets, mqt_word group);
/* For a call that moves data. */
void mqt_access(struct mqt_call *call, mqt_word window, int rank, int64_t count, mqt_word type);

/* Once it is aimed, and before it enters the MPI. */
void mqt_ask_for_lock(struct mqt_call *call, int rank, bool exclusive, int hints);
void mqt_release_lock(struct mqt_call *call, int rank);
void mqt_close_access(struct mqt_call *call);

/* After it. A call that fails, or never returns, leaves the window's locks and epochs unknown for good. */
void mqt_stepped(struct mqt_call *call, int result);
void mqt_abandon_epoch(struct mqt_call *call);
void mqt_locked_window(struct mqt_call *call, int result, int rank);
void mqt_unlocked_window(struct mqt_call *call, int result, int rank);
void mqt_accessed(struct mqt_call *call, int result, int rank, int64_t count, mqt_word type);
void mqt_flushed(struct mqt_call *call, int result, int rank);

/* Around MPI_Win_fence: a collective, whose size is that of the data that this rank has yet to deliver. */
void mqt_fence(struct mqt_call *call, mqt_word window);
void mqt_fenced(int result, mqt_word window);

#endif
