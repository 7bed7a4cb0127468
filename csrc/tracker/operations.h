/* An operation's life, and the counts of messages that follow from it. All of it is used under the lock. */
#ifndef MPIQUEUES_TRACKER_OPERATIONS_H
#define MPIQUEUES_TRACKER_OPERATIONS_H

#include "state.h"

enum mqt_form { MQT_BLOCKING, MQT_IMMEDIATE, MQT_PERSISTENT };

static inline struct mqt_communicator *mqt_communicator_of(const struct mqt_operation *operation)
{
    return mqt_pointer(operation->communicator);
}

/* Inactive, and unseen until the caller publishes its kind. Null if there is no memory. */
struct mqt_operation *mqt_new_operation(struct mqt_communicator *comm, uint64_t site);
void mqt_free_operation(struct mqt_operation *operation);

/* Numbers and counts a send or a receive that is about to enter the MPI, and publishes it as `kind`. */
void mqt_start(struct mqt_operation *operation, enum mqt_kind kind);
/* Takes back a start, or a collective, that came to nothing. */
void mqt_undo(struct mqt_operation *operation);
/* The MPI has reported it complete. `status` is 0 if there is none. It may be reported again. */
void mqt_complete(struct mqt_operation *operation, mqt_word status);
/* Between `mqt_begin` and `mqt_end`. */
void mqt_count_received(struct mqt_communicator *comm, int source, int tag);

/* Whether only a status can say how it ended. */
static inline bool mqt_needs_status(const struct mqt_operation *operation)
{
    return operation->cancelling ||
           (operation->kind == MQT_RECEIVE && (operation->peer == MQT_ANY || operation->tag == MQT_ANY));
}

#endif
