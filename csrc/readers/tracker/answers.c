/* The subjects that this provider answers. A handle is its value in C, or with a second argument of 1 a
 * Fortran integer. Its answer is a "handle_state" of "null" or "freed", or the object. The tracker has not
 * met every valid handle, so one that it does not know gets no answer. */
#include "communicators.h"
#include "groups.h"
#include "process.h"
#include <string.h>

static bool put_communicator(const struct tracker *tracker, uint64_t handle)
{
    const struct snapshot *snapshot = tracker->snapshot;
    bool freed = false;
    for (size_t i = 0; i < snapshot->communicator_count; i++) {
        const struct communicator *comm = &snapshot->communicators[i].comm;
        if (comm->space != MQT_COMM || comm->handle != handle)
            continue;
        if (!comm->freed)
            return tracker_put_communicator(tracker, comm);
        freed = true;
    }
    if (freed)
        mq_put_choice(tracker->facts, MQ_FIELD(handle, handle_state), MQ_HANDLE_FREED);
    return freed;
}

static bool put_operation(const struct tracker *tracker, const struct communicator *comm,
                          const struct operation *operation)
{
    struct mq_operation result = MQ_BLANK_OPERATION;
    mqt_name function;
    if (operation->kind == MQT_COLLECTIVE) {
        if (tracker_name(tracker, operation->function, function))
            result.collective = mq_name(tracker->provider, function);
        result.state = operation->state == MQT_PENDING ? MQ_STATE_PENDING : MQ_STATE_COMPLETE;
        result.site = operation->site;
    } else if (!tracker_read_operation(tracker, comm, operation, &result)) {
        return false;
    }
    mq_put_operation(tracker->provider, &result);
    return true;
}

static bool put_request(const struct tracker *tracker, uint64_t handle)
{
    const struct snapshot *snapshot = tracker->snapshot;
    for (size_t i = 0; handle && i < snapshot->communicator_count; i++) {
        const struct seen_communicator *seen = &snapshot->communicators[i];
        for (size_t j = seen->first; j < seen->end; j++) {
            const struct operation *operation = &snapshot->operations[j];
            if (operation->request != handle)
                continue;
            mq_put_text(tracker->facts, MQ_FIELD(handle, kind),
                        operation->kind == MQT_SEND      ? "send"
                        : operation->kind == MQT_RECEIVE ? "receive"
                                                         : "collective");
            mq_put_text(tracker->facts, MQ_FIELD(handle, communicator), seen->comm.name);
            return put_operation(tracker, &seen->comm, operation);
        }
    }
    return false;
}

static bool keep_looking(void *context, uint64_t address, const void *copy)
{
    struct handle *wanted = context;
    const struct handle *record = copy;
    (void)address;
    if (record->handle == wanted->handle)
        *wanted = *record;
    return !wanted->kind;
}

static bool put_datatype(const struct tracker *tracker, uint64_t handle)
{
    struct handle found = {.handle = handle};
    tracker_scan(tracker, MQT_HANDLES, keep_looking, &found);
    struct mq_operation data = MQ_BLANK_OPERATION;
    data.datatype = mq_name(tracker->provider, found.name);
    if (found.size >= 0)
        data.datatype_size = (uint64_t)found.size;
    mq_put_operation(tracker->provider, &data);
    return found.kind == MQT_DATATYPE;
}

static bool put_group(const struct tracker *tracker, uint64_t handle)
{
    struct handle found = {.handle = handle};
    tracker_scan(tracker, MQT_HANDLES, keep_looking, &found);
    mq_put_number(tracker->facts, MQ_FIELD(handle, size), tracker_group_size(tracker, found.group));
    return found.kind == MQT_GROUP && tracker_put_group(tracker, MQ_FIELD(handle, group), found.group);
}

bool provider_answer(struct mq_provider *provider, const mqsx_question *question)
{
    struct tracker *tracker = provider->state;
    const struct process *process = &tracker->process;
    const struct {
        const char *subject;
        uint64_t null;
        bool (*put)(const struct tracker *tracker, uint64_t handle);
    } kinds[] = {
        {"MPI_Comm", process->null_comm, put_communicator},
        {"MPI_Request", process->null_request, put_request},
        {"MPI_Datatype", process->null_datatype, put_datatype},
        {"MPI_Group", process->null_group, put_group},
    };
    if (strcmp(question->subject, "process") == 0) {
        tracker_put_process(tracker);
        return true;
    }
    /* Only in the MPICH family is a Fortran handle the C one. */
    if (!tracker->readable || process->phase < MQT_RUNNING ||
        (question->arguments[1] && !process->integer_handles))
        return false;
    uint64_t handle = process->integer_handles ? (uint32_t)question->arguments[0] : question->arguments[0];
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        if (strcmp(question->subject, kinds[i].subject) != 0)
            continue;
        if (handle != kinds[i].null)
            return tracker_snapshot(tracker) && kinds[i].put(tracker, handle);
        mq_put_choice(tracker->facts, MQ_FIELD(handle, handle_state), MQ_HANDLE_NULL);
        return true;
    }
    return false;
}
