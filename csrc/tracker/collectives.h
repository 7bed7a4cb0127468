/* Number collectives and keep their history. The last three functions take the lock, and leave the collective
 * in `call->operation`, for `mqt_finish` or `mqt_issue`. */
#ifndef MPIQUEUES_TRACKER_COLLECTIVES_H
#define MPIQUEUES_TRACKER_COLLECTIVES_H

#include "calls.h"
#include "handles.h"
#include "operations.h"

/* What a collective is given. Members that do not apply are left zero. */
struct mqt_shape {
    bool rooted, sized;
    int root;
    mqt_word reduction;
    int64_t count;
    mqt_word type;
    /* If `buffer` is MPI_IN_PLACE or `root` is MPI_ROOT, the two above mean nothing, and these stand in. */
    bool two_sided;
    mqt_word buffer;
    int64_t other_count;
    mqt_word other_type;
    bool measured; /* `bytes` is its size already. */
    int64_t bytes;
};

static inline uint16_t mqt_reduction_name(mqt_word reduction)
{
    for (int i = 0; i < MQT_REDUCTION_COUNT; i++)
        if (mqt_abi.reductions[i] == reduction)
            return (uint16_t)(MQT_OP_MAX + i);
    return MQT_USER_REDUCTION;
}

/* An argument that MPI ignores may hold anything, so it must not be looked up. */
static inline int64_t mqt_bytes_of(const struct mqt_shape *shape)
{
    if (shape->measured)
        return shape->bytes;
    if (!shape->sized || (shape->rooted && shape->root == mqt_abi.proc_null))
        return MQT_NONE;
    bool other = shape->two_sided &&
                 (shape->buffer == mqt_abi.in_place || (shape->rooted && shape->root == mqt_abi.root));
    return other ? mqt_size_of(shape->other_count, shape->other_type)
                 : mqt_size_of(shape->count, shape->type);
}

/* Across an intercommunicator, the root's number is the one by which the other group names it. */
static inline int mqt_root_of(const struct mqt_communicator *comm, const struct mqt_shape *shape)
{
    if (shape->rooted && shape->root == mqt_abi.root)
        return comm->rank;
    return shape->rooted && shape->root >= 0 ? shape->root : MQT_NONE;
}

static inline void mqt_number_collective(struct mqt_communicator *comm, struct mqt_operation *operation)
{
    if (MQT_RARELY(!comm->history))
        comm->history = mqt_address(mqt_allocate(MQT_HISTORY, sizeof(struct mqt_collective)));
    struct mqt_collective *history = mqt_pointer(comm->history);
    if (MQT_RARELY(mqt_checking))
        mqt_check_start(operation, MQT_COLLECTIVE);
    mqt_begin(comm);
    operation->sequence = ++comm->collective_count;
    operation->state = MQT_PENDING;
    if (history)
        history[operation->sequence % MQT_HISTORY] =
            (struct mqt_collective){operation->sequence, operation->function, operation->reduction,
                                    operation->peer,     operation->count,    operation->site};
    MQT_PUBLISH(operation->kind, MQT_COLLECTIVE);
    mqt_end(comm);
}

static inline void mqt_collective(struct mqt_call *call, enum mqt_form form, enum mqt_space space,
                                  mqt_word handle, const struct mqt_shape *shape)
{
    mqt_lock();
    int64_t bytes = mqt_bytes_of(shape);
    struct mqt_communicator *comm = mqt_find(space, handle);
    struct mqt_operation *operation = call->operation = comm ? mqt_new_operation(comm, call->site) : NULL;
    if (operation) {
        operation->function = (uint16_t)call->function;
        operation->reduction =
            mqt_handle(shape->reduction) ? mqt_reduction_name(mqt_handle(shape->reduction)) : MQT_NO_NAME;
        operation->peer = mqt_root_of(comm, shape);
        operation->count = bytes;
        if (form == MQT_BLOCKING)
            mqt_await(call, operation);
        mqt_number_collective(comm, operation);
    } else {
        mqt_estrange(call);
    }
    mqt_unlock();
}

/* A blocking one without data. */
void mqt_synchronize(struct mqt_call *call, enum mqt_space space, mqt_word handle);
/* The same, for a call that frees the handle at `pointer`. */
void mqt_synchronize_at(struct mqt_call *call, enum mqt_space space, mqt_word pointer);

#endif
