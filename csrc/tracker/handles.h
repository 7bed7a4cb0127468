/* What the MPI has said about datatypes and groups, kept until the handle is freed or renamed. */
#ifndef MPIQUEUES_TRACKER_HANDLES_H
#define MPIQUEUES_TRACKER_HANDLES_H

#include "abi.h"

MQT_SHARED struct mqt_table mqt_handles;

const struct mqt_handle *mqt_learn(enum mqt_handle_kind kind, mqt_word handle);

/* Null for a handle that is plainly invalid. Call it under the lock, which it may let go of meanwhile. */
MQT_INLINE const struct mqt_handle *mqt_look_up(enum mqt_handle_kind kind, mqt_word argument)
{
    const struct mqt_handle *known = mqt_recall(&mqt_handles, mqt_handle(argument));
    return MQT_RARELY(!known || known->kind != kind) ? mqt_learn(kind, mqt_handle(argument)) : known;
}

/* These take the lock. */
void mqt_forget_handle(mqt_word argument);
void mqt_forget_handle_at(mqt_word pointer);
void mqt_note_group(int result, mqt_word comm, mqt_word pointer);

#endif
