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

/* Likewise. MQT_NONE if it is not known. With a count of 0 the datatype may be anything. */
MQT_INLINE int64_t mqt_size_of(int64_t count, mqt_word datatype)
{
    int64_t bytes;
    if (count <= 0)
        return count == 0 ? 0 : MQT_NONE;
    const struct mqt_handle *type = mqt_look_up(MQT_DATATYPE, datatype);
    return !type || type->size < 0 || __builtin_mul_overflow(count, type->size, &bytes) ? MQT_NONE : bytes;
}

static inline int64_t mqt_add_sizes(int64_t first, int64_t second)
{
    int64_t sum;
    return first < 0 || second < 0 || __builtin_add_overflow(first, second, &sum) ? MQT_NONE : sum;
}

/* These take the lock. */
void mqt_forget_handle(mqt_word argument);
void mqt_forget_handle_at(mqt_word pointer);
void mqt_note_group(int result, mqt_word comm, mqt_word pointer);

#endif
