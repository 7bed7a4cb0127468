#include "ch3.h"
#include "datatypes.h"

/* Offsets in MPIDI_Request. */
enum { TAG = 0, RANK = 4, CONTEXT = 6, BUFFER = 16, COUNT = 24, DATATYPE = 32 };
enum { COPY = 360, SENDER_REQUEST = 392, STATE = 396 };
/* The parts of its state. */
enum { NO_MESSAGE, EAGER, RENDEZVOUS, TO_SELF, MESSAGE_MASK = 3, SYNCHRONOUS = 8, TYPE_SHIFT = 4 };
enum { RECEIVE, STANDARD_SEND, READY_SEND, SYNCHRONOUS_SEND, BUFFERED_SEND };

static void set_protocol(struct mq_operation *operation, uint32_t state)
{
    if ((state & MESSAGE_MASK) == EAGER)
        operation->protocol = MQ_PROTOCOL_EAGER;
    if ((state & MESSAGE_MASK) == RENDEZVOUS)
        operation->protocol = MQ_PROTOCOL_RENDEZVOUS;
}

static enum mpich_outcome read_unexpected(const struct mpich *mpich, struct mpich_entry *entry,
                                          uint32_t state)
{
    struct mq_operation *operation = &entry->operation;
    uint64_t device = entry->object + (uint64_t)mpich->request.device;
    entry->queue = MQS_UNEXPECTED;
    entry->is_queued = true;
    operation->state = MQ_STATE_PENDING;
    operation->bytes = mpich_request_status(mpich, entry->object).bytes;
    set_protocol(operation, state);
    if (state & SYNCHRONOUS)
        operation->mode = MQ_MODE_SYNCHRONOUS;
    if ((state & SYNCHRONOUS) || (state & MESSAGE_MASK) >= RENDEZVOUS)
        operation->transfer = (uint32_t)mpich_int(mpich, device, SENDER_REQUEST);
    if ((state & MESSAGE_MASK) == EAGER && operation->bytes &&
        mpich_request_is_complete(mpich, entry->object)) {
        operation->buffer = mpich_word(mpich, device, COPY);
        operation->system_buffer = true;
    }
    return MPICH_LISTED;
}

static void read_receive(const struct mpich *mpich, struct mpich_entry *entry, uint32_t state)
{
    struct mq_operation *operation = &entry->operation;
    if ((state & MESSAGE_MASK) == NO_MESSAGE) {
        operation->state = MQ_STATE_PENDING;
        entry->is_queued = true;
        return;
    }
    struct mpich_status status = mpich_request_status(mpich, entry->object);
    operation->state = MQ_STATE_MATCHED;
    operation->actual_peer = status.source;
    operation->actual_tag = status.tag;
    operation->actual_bytes = status.bytes;
    set_protocol(operation, state);
}

/* A send does not show whether it has been matched. Its message, waiting at the peer, does. */
static void read_send(struct mpich_entry *entry, uint32_t state)
{
    static const uint8_t modes[] = {MQ_UNKNOWN, MQ_MODE_STANDARD, MQ_MODE_READY, MQ_MODE_SYNCHRONOUS,
                                    MQ_MODE_BUFFERED};
    struct mq_operation *operation = &entry->operation;
    operation->mode = modes[state >> TYPE_SHIFT];
    if (operation->persistent)
        return;
    operation->transfer = operation->request;
    set_protocol(operation, state);
    if ((state & MESSAGE_MASK) == TO_SELF)
        operation->state = MQ_STATE_PENDING;
}

enum mpich_outcome mpich_read_ch3(struct mpich *mpich, struct mpich_snapshot *snapshot,
                                  struct mpich_entry *entry)
{
    struct mq_operation *operation = &entry->operation;
    uint64_t device = entry->object + (uint64_t)mpich->request.device;
    uint32_t state = (uint32_t)mpich_int(mpich, device, STATE) & 0xff;
    bool is_unexpected = entry->queue == MQS_RECEIVES && !entry->comm;
    if (state >> TYPE_SHIFT > BUFFERED_SEND) {
        snapshot->has_hidden_requests = true; /* It serves a window. */
        return MPICH_NOT_LISTED;
    }
    if (!is_unexpected && !operation->persistent && mpich_request_is_complete(mpich, entry->object))
        return MPICH_NOT_LISTED;
    if (entry->queue == MQS_SENDS && !entry->comm) {
        mpich_mark(
            snapshot, MQS_SENDS,
            "a message waits for room in the transport, and MPICH keeps no envelope for it; see whether "
            "its receiver is in an MPI call");
        return MPICH_NOT_LISTED;
    }

    int16_t rank = (int16_t)mq_read_unsigned(mpich->reader, device + RANK, 2);
    if (rank == MPICH_PROC_NULL)
        return MPICH_NOT_LISTED;
    mpich_set_envelope(operation, rank, mpich_int(mpich, device, TAG));
    entry->context = (int32_t)mq_read_unsigned(mpich->reader, device + CONTEXT, 2);
    entry->next = mpich_word(mpich, entry->object, mpich->request.next);
    if (is_unexpected)
        return read_unexpected(mpich, entry, state);
    if (!mpich_set_data(mpich, operation, mpich_word(mpich, device, BUFFER), mpich_word(mpich, device, COUNT),
                        (uint32_t)mpich_int(mpich, device, DATATYPE)))
        return MPICH_NONSENSE;
    if (entry->queue == MQS_SENDS)
        read_send(entry, state);
    else if (!operation->persistent)
        read_receive(mpich, entry, state);
    return MPICH_LISTED;
}
