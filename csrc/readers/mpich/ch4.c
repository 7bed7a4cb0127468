#include "ch4.h"
#include "communicators.h"
#include "datatypes.h"

/* Offsets in an active message, which is what shared memory uses. */
enum { EXTENSION = 0, BUFFER = 16, COUNT = 24, DATATYPE = 32 };
enum { OLD_SOURCE = 36, OLD_CONTEXT = 40, OLD_TAG = 44, CONTEXT_IN_4_3 = 36, CONTEXT = 40 };
/* In its extension, and the flags there. */
enum { SENDER_REQUEST = 24, SERVED_REQUEST = 32, FLAGS = 232 };
enum { ARRIVING = 1, SYNCHRONOUS = 2, UNEXPECTED = 4, TAKEN = 8, MATCHED = 0x40, ANNOUNCED = 0x80 };
enum { IN_PROGRESS = 0x100, ALL_FLAGS = 0x1ff };

static enum mpich_outcome read_persistent(struct mpich *mpich, struct mpich_entry *entry)
{
    enum { TYPE = 0, DATA = 8, ELEMENTS = 16, RANK = 24, TAG = 28, ELEMENT_TYPE = 36 };
    static const uint8_t modes[] = {MQ_UNKNOWN, MQ_MODE_STANDARD, MQ_MODE_BUFFERED, MQ_MODE_SYNCHRONOUS};
    uint64_t device = entry->object + (uint64_t)mpich->request.device;
    uint32_t type = (uint32_t)mpich_int(mpich, device, TYPE);
    int32_t rank = mpich_int(mpich, device, RANK);
    if (rank == MPICH_PROC_NULL || !entry->comm)
        return MPICH_NOT_LISTED;
    if (type >= sizeof modes || !mpich_set_data(mpich, &entry->operation, mpich_word(mpich, device, DATA),
                                                mpich_word(mpich, device, ELEMENTS),
                                                (uint32_t)mpich_int(mpich, device, ELEMENT_TYPE)))
        return MPICH_NONSENSE;
    entry->operation.mode = modes[type];
    mpich_set_envelope(&entry->operation, rank, mpich_int(mpich, device, TAG));
    return MPICH_LISTED;
}

/* A communicator of one has queues of its own. A wildcard source is not kept, as it can only be rank 0. */
static enum mpich_outcome read_solitary(struct mpich *mpich, struct mpich_entry *entry)
{
    enum { DATA = 0, ELEMENTS = 8, ELEMENT_TYPE = 16, TAG = 20, CONTEXT_ID = 24 };
    uint64_t device = entry->object + (uint64_t)mpich->request.device;
    if (!mpich_set_data(mpich, &entry->operation, mpich_word(mpich, device, DATA),
                        mpich_word(mpich, device, ELEMENTS),
                        (uint32_t)mpich_int(mpich, device, ELEMENT_TYPE)))
        return MPICH_NONSENSE;
    mpich_set_envelope(&entry->operation, 0, mpich_int(mpich, device, TAG));
    entry->context = mpich_int(mpich, device, CONTEXT_ID);
    entry->operation.state = MQ_STATE_PENDING;
    if (entry->queue == MQS_SENDS)
        entry->operation.transfer = entry->object;
    entry->is_queued = true;
    return MPICH_LISTED;
}

static void read_envelope(const struct mpich *mpich, struct mpich_entry *entry, uint64_t message)
{
    if (mpich->series <= MPICH_4_2) {
        mpich_set_envelope(&entry->operation, mpich_int(mpich, message, OLD_SOURCE),
                           mpich_int(mpich, message, OLD_TAG));
        entry->context = (int32_t)mq_read_unsigned(mpich->reader, message + OLD_CONTEXT, 2);
        return;
    }
    struct mpich_status status = mpich_request_status(mpich, entry->object);
    mpich_set_envelope(&entry->operation, status.source, status.tag);
    entry->context = mpich->series == MPICH_4_3
                         ? (int32_t)mq_read_unsigned(mpich->reader, message + CONTEXT_IN_4_3, 2)
                         : mpich_int(mpich, message, CONTEXT);
}

static enum mpich_outcome read_unexpected(const struct mpich *mpich, struct mpich_entry *entry,
                                          uint64_t message, uint64_t flags)
{
    struct mq_operation *operation = &entry->operation;
    entry->queue = MQS_UNEXPECTED;
    entry->is_queued = true;
    operation->state = MQ_STATE_PENDING;
    operation->bytes = mpich_word(mpich, message, COUNT);
    operation->protocol = flags & ANNOUNCED ? MQ_PROTOCOL_RENDEZVOUS : MQ_PROTOCOL_EAGER;
    if (flags & SYNCHRONOUS)
        operation->mode = MQ_MODE_SYNCHRONOUS;
    /* Otherwise the sender's request is an earlier message's. */
    bool is_local = mpich_int(mpich, entry->object, mpich->request.is_local) != 0;
    if ((flags & SYNCHRONOUS) || ((flags & ANNOUNCED) && is_local))
        operation->transfer = mpich_word(mpich, mpich_word(mpich, message, EXTENSION), SENDER_REQUEST);
    if (!(flags & (ANNOUNCED | ARRIVING)) && operation->bytes) {
        operation->buffer = mpich_word(mpich, message, BUFFER);
        operation->system_buffer = true;
    }
    return operation->bytes <= INT64_MAX ? MPICH_LISTED : MPICH_NONSENSE;
}

/* What it asked for has been overwritten, or was never stored. 5.0 may have reused the context's place too.
 */
static enum mpich_outcome read_matched(const struct mpich *mpich, struct mpich_entry *entry)
{
    struct mq_operation *operation = &entry->operation;
    struct mpich_status status = mpich_request_status(mpich, entry->object);
    operation->state = MQ_STATE_MATCHED;
    operation->peer = operation->tag = MQ_UNKNOWN_SMALL;
    entry->context = MPICH_NO_CONTEXT;
    if (mpich->series >= MPICH_4_3 && !status.cancelled && status.source >= 0 && status.tag >= 0) {
        operation->peer = operation->actual_peer = status.source;
        operation->tag = operation->actual_tag = status.tag;
    }
    return entry->comm ? MPICH_LISTED : MPICH_NOT_LISTED;
}

static enum mpich_outcome read_active_receive(struct mpich *mpich, struct mpich_entry *entry)
{
    uint64_t message = entry->object + (uint64_t)mpich->request.active_message;
    uint64_t extension = mpich_word(mpich, message, EXTENSION), flags = mpich_word(mpich, extension, FLAGS);
    if (flags > ALL_FLAGS)
        return MPICH_NONSENSE;
    read_envelope(mpich, entry, message);
    if ((flags & (UNEXPECTED | TAKEN | MATCHED)) == UNEXPECTED)
        return read_unexpected(mpich, entry, message, flags);
    if ((flags & MATCHED) && mpich_word(mpich, extension, SERVED_REQUEST))
        return MPICH_NOT_LISTED; /* It is a message on its way into another request. */
    /* A wildcard that the netmod has matched is cancelled here, and completes when its twin does. */
    if (flags || mpich_request_status(mpich, entry->object).cancelled)
        return read_matched(mpich, entry);
    if (!mpich_set_data(mpich, &entry->operation, mpich_word(mpich, message, BUFFER),
                        mpich_word(mpich, message, COUNT), (uint32_t)mpich_int(mpich, message, DATATYPE)))
        return MPICH_NONSENSE;
    entry->operation.state = MQ_STATE_PENDING;
    entry->is_queued = true;
    return MPICH_LISTED;
}

static bool is_active_message(const struct mpich *mpich, uint64_t request)
{
    if (!mpich->has_shared_memory)
        return false;
    if (mpich->series == MPICH_4_0)
        return mpich_word(mpich, request, mpich->request.active_message + EXTENSION) != 0;
    return mpich_int(mpich, request, mpich->request.type) != 0;
}

enum mpich_outcome mpich_read_ch4(struct mpich *mpich, struct mpich_snapshot *snapshot,
                                  struct mpich_entry *entry)
{
    if (entry->operation.persistent)
        return read_persistent(mpich, entry);
    /* One that is complete may have lost its communicator and its context. */
    if (mpich_request_is_complete(mpich, entry->object))
        return MPICH_NOT_LISTED;
    entry->next = mpich_word(mpich, entry->object, mpich->request.next);
    if (mpich->has_shared_memory)
        entry->twin = mpich_word(mpich, entry->object, mpich->request.partner);

    if (is_active_message(mpich, entry->object)) {
        if (entry->queue == MQS_RECEIVES)
            return read_active_receive(mpich, entry);
        /* A send stores no tag. Only some store their peer and size, and nothing tells those from the others,
         * which hold an earlier message's. The entry at the receiver has them all. */
        entry->operation.transfer = entry->object;
        snapshot->has_bare_sends = true;
        return entry->comm ? MPICH_LISTED : MPICH_NONSENSE;
    }
    const struct mpich_communicator *comm = mpich_communicator_at(snapshot, entry->comm);
    if (comm && !comm->is_inter && comm->size == 1)
        return read_solitary(mpich, entry);
    entry->is_in_netmod = true;
    entry->is_hidden = entry->twin != 0;
    return entry->twin || mpich_uses_netmod(mpich, snapshot) ? MPICH_LISTED : MPICH_NONSENSE;
}
