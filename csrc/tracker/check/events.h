/* Tell the check what becomes of operations and handles. Call these only while `mqt_checking`. */
#ifndef MPIQUEUES_TRACKER_CHECK_EVENTS_H
#define MPIQUEUES_TRACKER_CHECK_EVENTS_H

#include "../state.h"

/* These are used under the lock. */
/* A send or a receive has been given its buffer, in the call that this thread is in. */
void mqt_check_data(struct mqt_operation *operation, struct mqt_datatype *type);
/* It is about to enter the MPI. A collective is not numbered yet. A message is one that a matched probe has
 * just taken. */
void mqt_check_start(struct mqt_operation *operation, enum mqt_kind kind);
/* MPI_Mrecv is about to receive such a message. */
void mqt_check_matched_receive(struct mqt_operation *receive);
void mqt_check_received(struct mqt_operation *receive, int source, int tag);
void mqt_check_withdrawn(const struct mqt_operation *send);
void mqt_check_failed(const struct mqt_operation *operation);
/* `call` tells the program that the operations of a request are complete. */
void mqt_check_completed(struct mqt_operation *operation, const struct mqt_call *call);
/* Nothing more will be learnt of it. The second is for one whose record is about to be used again. */
void mqt_check_lost(struct mqt_operation *operation);
void mqt_check_freed(struct mqt_operation *operation);
/* `call` has been given a request that is not an operation's. */
void mqt_check_other_request(mqt_word handle, const struct mqt_call *call);

/* These take the lock. */
/* After a probe that leaves the message where it is. */
void mqt_check_probe(const struct mqt_call *call, int result, mqt_word flag, mqt_word status);
/* Replaces the shared handle at `request` by one of the send's own. Returns whether it did. */
bool mqt_single_out(const struct mqt_call *call, mqt_word request);
/* A call from `caller` has put a new handle at `pointer`, or is about to free the one that is there. */
void mqt_check_made(int result, mqt_word pointer, uint32_t function, uintptr_t caller, uintptr_t frame);
void mqt_check_free(mqt_word pointer);

#endif
