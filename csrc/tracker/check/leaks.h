/* Count the handles that each line has made and the program has not freed. Use it under the lock. */
#ifndef MPIQUEUES_TRACKER_CHECK_LEAKS_H
#define MPIQUEUES_TRACKER_CHECK_LEAKS_H

#include "../root.h"

/* Rises with every message and every collective that has data. */
MQT_SHARED uint64_t mqt_transfers;

void mqt_count_made(mqt_word handle, uint32_t function, uint64_t site);
void mqt_count_freed(mqt_word handle);
void mqt_journal_leaks(void);

#endif
