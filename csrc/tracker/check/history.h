/* Put a communicator's collectives in the journal. Use it under the lock, and only while `mqt_checking`.
 *
 * Every collective goes into a digest, so ranks that differ are found out however full the journal is. While
 * there is room, the calls themselves are written too, in blocks, and these show where the ranks differ. */
#ifndef MPIQUEUES_TRACKER_CHECK_HISTORY_H
#define MPIQUEUES_TRACKER_CHECK_HISTORY_H

#include "../state.h"

void mqt_prepare_history(void);
/* Its ring of collectives is full. */
void mqt_journal_history(struct mqt_communicator *comm);
/* What the ring holds now, and the digest. This may be done again later. */
void mqt_journal_last_history(const struct mqt_communicator *comm);

#endif
