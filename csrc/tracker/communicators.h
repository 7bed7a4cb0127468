/* Communicators, windows and files: their groups, names, contexts and lifetimes. */
#ifndef MPIQUEUES_TRACKER_COMMUNICATORS_H
#define MPIQUEUES_TRACKER_COMMUNICATORS_H

#include "abi.h"

MQT_SHARED struct mqt_table mqt_communicators[MQT_SPACES];

/* Under the lock. A file's handle is a pointer in every MPI. */
MQT_INLINE struct mqt_communicator *mqt_find(enum mqt_space space, mqt_word argument)
{
    return mqt_recall(&mqt_communicators[space], space == MQT_FILE ? argument : mqt_handle(argument));
}

/* Under the lock: recycles one that was freed, if nothing needs it any more. */
void mqt_collect(struct mqt_communicator *comm);

/* The rest take the lock, and do nothing unless `result` is success. `pointer` is where the new handle is.
 * Those with a `call` come before `mqt_finish`, since they derive the context from its collective. */
void mqt_add_predefined(void);
/* With the groups of the parent. It asks the MPI nothing, so the handle need not be usable yet. */
void mqt_add_copy(const struct mqt_call *call, int result, enum mqt_space space, mqt_word pointer,
                  const char *name);
void mqt_add_child(const struct mqt_call *call, int result, mqt_word pointer);
/* For a constructor that is not a collective on one parent. `salt` is equal on all the new ranks. */
void mqt_add_union(uint64_t site, int result, mqt_word pointer, uint64_t salt);
/* Before and after a constructor of an intercommunicator that has no such salt. */
void mqt_start_bridge(void);
void mqt_add_bridge(uint64_t site, int result, mqt_word pointer);
uint64_t mqt_salt_of_tag(mqt_word comm, int tag);
uint64_t mqt_salt_of_text(int result, mqt_word text);
void mqt_rename(int result, enum mqt_space space, mqt_word handle, mqt_word name);
void mqt_note_freed(const struct mqt_call *call, int result);

#endif
