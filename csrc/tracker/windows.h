/* Whom a window's synchronisation call is aimed at. Each function takes the lock. */
#ifndef MPIQUEUES_TRACKER_WINDOWS_H
#define MPIQUEUES_TRACKER_WINDOWS_H

#include "state.h"

enum mqt_targets { MQT_EVERYONE, MQT_ACCESS, MQT_EXPOSURE };

void mqt_aim_at_rank(struct mqt_call *call, mqt_word window, int rank);
void mqt_aim_at(struct mqt_call *call, mqt_word window, enum mqt_targets targets);
/* Keeps the group for the call that closes the epoch, and aims at it. */
void mqt_open_epoch(struct mqt_call *call, mqt_word window, enum mqt_targets targets, mqt_word group);

#endif
