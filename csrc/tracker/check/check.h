/* For `mpiqueues watch --check`: put in the journal what the state is about to forget, and at the end all
 * that it holds. Call these only while `mqt_checking`, and but for the first two under the lock. */
#ifndef MPIQUEUES_TRACKER_CHECK_H
#define MPIQUEUES_TRACKER_CHECK_H

#include "../state.h"

MQT_SHARED bool mqt_has_check;
#ifdef MQT_WITHOUT_CHECK /* For code that is run only if there is none. */
#define mqt_checking false
#else
#define mqt_checking mqt_has_check
#endif

/* When tracking starts. It sets `mqt_checking` if a check was asked for. */
void mqt_start_check(void);
/* At the end of MPI_Finalize. It is also called when the process exits without that. */
void mqt_finish_check(void);

/* Its record is about to be used again. */
void mqt_journal_farewell(struct mqt_communicator *comm);
void mqt_journal_freed_receive(const struct mqt_operation *receive);

/* Requests that are complete from the start and have no stand-in share a handle. So they are counted, and
 * told apart by the address of the program's variable. The first is for a call that made one, the second for
 * one that names it.
 */
void mqt_note_instant_request(uint32_t function, uint64_t caller, mqt_word address);
void mqt_settle_instant_request(mqt_word address);

#endif
