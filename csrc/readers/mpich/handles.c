#include "handles.h"
#include "communicators.h"
#include "datatypes.h"
#include "look.h"
#include "pools.h"
#include "requests.h"

static void put_state(const struct mpich *mpich, unsigned state)
{
    mq_put_choice(&mpich->provider->facts, MQ_FIELD(handle, handle_state), state);
}

/* The object if it is in use. Otherwise this puts why not, and returns 0. */
static uint64_t live_object(struct mpich *mpich, uint32_t handle)
{
    uint64_t object = mpich_object_of(mpich, handle);
    if (object && mpich_int(mpich, object, MPICH_REFERENCES) > 0)
        return object;
    put_state(mpich, object ? MQ_HANDLE_FREED : MQ_HANDLE_INVALID);
    return 0;
}

static void put_communicator(struct mpich *mpich, uint32_t handle)
{
    uint64_t object = mpich->world + (uint64_t)(handle & 1) * (uint64_t)mpich->comm_size;
    if (handle != mpich_handle(mpich, object))
        object = live_object(mpich, handle);
    const struct mpich_communicator *comm = mpich_communicator_at(mpich->snapshot, object);
    if (comm && !comm->is_inner)
        mpich_put_communicator(mpich, comm);
    else if (object) /* MPICH has reused it for a communicator of its own. */
        put_state(mpich, MQ_HANDLE_FREED);
}

static struct mpich_map map_of_group(struct mpich *mpich, uint32_t handle)
{
    /* MPICH 5 predefines the groups of MPI_COMM_WORLD and MPI_COMM_SELF, after the empty one. */
    for (uint32_t i = 0; i < 2 && mpich->series >= MPICH_5_0; i++)
        if (handle == MPICH_HANDLE(MPICH_BUILTIN, MPICH_GROUP, i + 1))
            return mpich_communicator_map(mpich, mpich->world + (uint64_t)i * (uint64_t)mpich->comm_size,
                                          false, false);
    return mpich_group_map(mpich, MPICH_STORAGE(handle) == MPICH_BUILTIN ? 0 : live_object(mpich, handle));
}

static void put_group(struct mpich *mpich, uint32_t handle)
{
    struct mpich_map map = map_of_group(mpich, handle);
    if (map.kind != MPICH_MAP_UNREADABLE && map.size >= 0 && map.size <= MQSX_MAX_RANKS) {
        mq_put_number(&mpich->provider->facts, MQ_FIELD(handle, size), map.size);
        mpich_put_group(mpich, MQ_FIELD(handle, group), &map);
    }
}

static void put_datatype(struct mpich *mpich, uint32_t handle)
{
    struct mq_operation operation = MQ_BLANK_OPERATION;
    if (MPICH_STORAGE(handle) != MPICH_BUILTIN && live_object(mpich, handle) &&
        mpich_set_datatype(mpich, &operation, handle))
        mq_put_operation(mpich->provider, &operation);
}

static void put_request(struct mpich *mpich, uint32_t handle)
{
    static const char *const kinds[] = {
        [MPICH_INTERNAL] = "internal",
        [MPICH_SEND] = "send",
        [MPICH_RECEIVE] = "receive",
        [MPICH_PERSISTENT_SEND] = "send",
        [MPICH_PERSISTENT_RECEIVE] = "receive",
        [MPICH_PERSISTENT_COLLECTIVE] = "persistent collective",
        [MPICH_PARTITIONED] = "partitioned",
        [MPICH_ENQUEUED] = "enqueued",
        [MPICH_GENERALIZED] = "generalized",
        [MPICH_COLLECTIVE] = "collective",
        [MPICH_PROBED] = "probed message",
        [MPICH_ONE_SIDED] = "one-sided",
        [MPICH_UNKNOWN_KIND] = "unknown",
    };
    struct mq_facts *facts = &mpich->provider->facts;
    struct mq_operation operation = MQ_BLANK_OPERATION;
    if (MPICH_STORAGE(handle) == MPICH_BUILTIN) { /* It stands for any that finished at once. */
        mq_put_text(facts, MQ_FIELD(handle, kind), "finished");
        operation.state = MQ_STATE_COMPLETE;
        mq_put_operation(mpich->provider, &operation);
        return;
    }
    uint64_t request = live_object(mpich, handle);
    if (!request)
        return;
    const struct mpich_entry *entry = mpich_entry_of(mpich->snapshot, request);
    if (entry && entry->queue == MQS_UNEXPECTED) { /* MPICH has reused it for a message. */
        put_state(mpich, MQ_HANDLE_FREED);
        return;
    }
    enum mpich_request_kind kind = mpich_request_kind(mpich, request);
    char name[MPICH_NAME_SIZE];
    mq_put_text(facts, MQ_FIELD(handle, kind), kinds[kind]);
    if (entry && entry->listed_in) {
        mq_put_text(facts, MQ_FIELD(handle, communicator),
                    mpich_communicator_name(mpich, entry->listed_in, name));
        operation = entry->operation;
    } else if (mpich_request_is_complete(mpich, request)) {
        operation.state =
            mpich_request_status(mpich, request).cancelled ? MQ_STATE_CANCELLED : MQ_STATE_COMPLETE;
    } else if (kind > MPICH_PERSISTENT_RECEIVE) {
        operation.state = MQ_STATE_PENDING;
    }
    mq_put_operation(mpich->provider, &operation);
}

bool mpich_put_handle(struct mpich *mpich, const mqsx_question *question)
{
    static const struct {
        const char *subject;
        enum mpich_kind kind;
        bool needs_snapshot;
        void (*put)(struct mpich *mpich, uint32_t handle);
    } subjects[] = {
        {"MPI_Comm", MPICH_COMM, true, put_communicator},
        {"MPI_Request", MPICH_REQUEST, true, put_request},
        {"MPI_Datatype", MPICH_DATATYPE, false, put_datatype},
        {"MPI_Group", MPICH_GROUP, false, put_group},
    };
    uint32_t handle = (uint32_t)question->arguments[0];
    for (size_t i = 0; i < sizeof subjects / sizeof *subjects; i++) {
        if (strcmp(question->subject, subjects[i].subject) != 0)
            continue;
        if (subjects[i].needs_snapshot && !mpich->snapshot)
            mpich_take_snapshot(mpich);
        if (MPICH_KIND(handle) == subjects[i].kind && MPICH_STORAGE(handle) &&
            (mpich->snapshot || !subjects[i].needs_snapshot))
            subjects[i].put(mpich, handle);
        return true;
    }
    return false;
}
