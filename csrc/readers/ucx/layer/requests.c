/* Decode one request. UCX has two sets of protocols for sends, and each request says which it follows. */
#include "requests.h"
#include "layout.h"
#include <string.h>

enum { MASK_AFTER_TAG = 8, SENDER_TAG_AFTER_TAG = 32, MESSAGE_LENGTH_AFTER_TAG = 40, STATUS_CANCELLED = -16 };
enum { OLD_BUFFER = 32, OLD_LENGTH = 48, CALLBACK = 56 };
enum { PROTOCOL_CONFIGURATION = 80, DATATYPE_CLASS = 88, NEW_LENGTH = 96, NEW_DONE = 104, NEW_BUFFER = 112 };
enum { RECEIVE_DATATYPE_CLASS = 32, CONTIGUOUS = 0, GENERIC = 7 };

static struct ucx_operation begin(const struct ucx_reading *reading, uint64_t request, int queue)
{
    struct ucx_operation operation = {.queue = queue, .record = MQ_BLANK_OPERATION, .mask = UINT64_MAX};
    operation.record.request = request + (uint64_t)reading->request.size;
    operation.released = ucx_request_flags(reading, request) & UCX_RELEASED;
    operation.order = INT64_MAX;
    return operation;
}

/* Other datatypes keep a description where the buffer would be. */
static bool has_buffer(const struct ucx_reading *reading, uint64_t datatype_class)
{
    return datatype_class == CONTIGUOUS || (datatype_class == GENERIC && reading->release >= 14);
}

static bool was_cancelled(const struct ucx_reading *reading, uint64_t request)
{
    return (int8_t)ucx_unsigned(reading, request, 0, 1) == STATUS_CANCELLED;
}

bool ucx_load_receive(const struct ucx_reading *reading, uint64_t request, struct ucx_operation *receive)
{
    const struct ucx_request_layout *layout = &reading->request;
    uint64_t faults = reading->reader->faults;
    uint32_t flags = ucx_request_flags(reading, request);
    if (!(flags & UCX_TAG_RECEIVE))
        return false;
    *receive = begin(reading, request, MQS_RECEIVES);
    receive->has_tag = true;
    /* One that found its message at once was given no callback, and knows only that message. */
    if ((flags & UCX_COMPLETED) && !(flags & UCX_HAS_CALLBACK) && !was_cancelled(reading, request)) {
        receive->tag = ucx_word(reading, request, layout->receive_tag + SENDER_TAG_AFTER_TAG);
        return reading->reader->faults == faults;
    }
    receive->tag = ucx_word(reading, request, layout->receive_tag);
    receive->mask = ucx_word(reading, request, layout->receive_tag + MASK_AFTER_TAG);
    receive->record.bytes = ucx_word(reading, request, layout->receive_length);
    if (reading->release < 16 ||
        has_buffer(reading, ucx_unsigned(reading, request, RECEIVE_DATATYPE_CLASS, 4)))
        receive->record.buffer = ucx_word(reading, request, layout->receive_buffer);
    return ucx_word(reading, request, layout->receive_worker) == reading->worker->address &&
           receive->record.bytes <= INT64_MAX && reading->reader->faults == faults;
}

void ucx_settle_unqueued(const struct ucx_reading *reading, uint64_t request, struct ucx_operation *receive)
{
    int tag = reading->request.receive_tag;
    bool completed = ucx_request_flags(reading, request) & UCX_COMPLETED;
    if (completed && was_cancelled(reading, request)) {
        receive->record.state = MQ_STATE_CANCELLED;
        return;
    }
    uint64_t sender_tag = ucx_word(reading, request, tag + SENDER_TAG_AFTER_TAG);
    uint64_t length = ucx_word(reading, request, tag + MESSAGE_LENGTH_AFTER_TAG);
    if (((sender_tag ^ receive->tag) & receive->mask) || length > INT64_MAX)
        return; /* It is on its way into a queue, or out of one. */
    receive->record.state = completed ? MQ_STATE_COMPLETE : MQ_STATE_MATCHED;
    receive->record.actual_bytes = length;
    receive->has_sender_tag = true;
    receive->sender_tag = sender_tag;
}

static bool is_eager_function(const struct ucx_reading *reading, uint64_t function)
{
    for (size_t i = 0; function && i < UCX_EAGER_FUNCTIONS; i++)
        if (function == reading->eager_functions[i])
            return true;
    return false;
}

/* Only the function that sends the request's next part tells the old protocols apart. */
static void load_old_send(const struct ucx_reading *reading, uint64_t request, struct ucx_operation *send)
{
    struct mq_operation *record = &send->record;
    uint64_t function = ucx_word(reading, request, reading->request.send_progress);
    record->bytes = ucx_word(reading, request, OLD_LENGTH);
    record->buffer = ucx_word(reading, request, OLD_BUFFER);
    record->mode = ucx_request_flags(reading, request) & UCX_SYNC ? MQ_MODE_SYNCHRONOUS : MQ_MODE_STANDARD;
    send->has_tag = function != reading->put_function;
    if (is_eager_function(reading, function)) {
        record->protocol = MQ_PROTOCOL_EAGER;
    } else if (ucx_word(reading, reading->matching, UCX_OFFLOAD_INTERFACE)) {
        record->state = MQ_UNKNOWN; /* The network card has protocols of its own. */
    } else {
        record->protocol = MQ_PROTOCOL_RENDEZVOUS;
        /* It gives up its id when the receiver asks for the data. */
        if (!ucx_word(reading, request, UCX_REQUEST_ID))
            record->state = MQ_STATE_MATCHED;
    }
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static bool load_new_send(const struct ucx_reading *reading, uint64_t request, struct ucx_operation *send)
{
    enum { TAG_SEND, TAG_SEND_SYNC, OPERATION_MASK = 0xf };
    struct mq_operation *record = &send->record;
    char name[32];
    uint64_t configuration = ucx_word(reading, request, PROTOCOL_CONFIGURATION);
    uint64_t operation =
        ucx_unsigned(reading, configuration, reading->request.operation_id, 1) & OPERATION_MASK;
    mq_read_text(reading->reader, ucx_word(reading, ucx_word(reading, configuration, 0), 0), name,
                 sizeof name);
    if (starts_with(name, "rndv/am/") || starts_with(name, "rndv/put/") || starts_with(name, "rndv/send/")) {
        /* The receiver has asked for the data, and its address has taken the place of the tag. */
        record->protocol = MQ_PROTOCOL_RENDEZVOUS;
        record->state = MQ_STATE_MATCHED;
        record->transferred = ucx_word(reading, request, NEW_DONE);
    } else if (operation <= TAG_SEND_SYNC) {
        if (starts_with(name, "egr"))
            record->protocol = MQ_PROTOCOL_EAGER;
        else if (starts_with(name, "tag/rndv"))
            record->protocol = MQ_PROTOCOL_RENDEZVOUS;
        else if (strcmp(name, "reconfig") != 0) /* That one waits for the connection before it chooses. */
            record->state = MQ_UNKNOWN;
        record->mode = operation == TAG_SEND_SYNC ? MQ_MODE_SYNCHRONOUS : MQ_MODE_STANDARD;
        send->has_tag = true;
    } else {
        return false;
    }
    record->bytes = ucx_word(reading, request, NEW_LENGTH);
    if (has_buffer(reading, ucx_unsigned(reading, request, DATATYPE_CLASS, 4)))
        record->buffer = ucx_word(reading, request, NEW_BUFFER);
    return true;
}

bool ucx_load_send(const struct ucx_reading *reading, uint64_t request, struct ucx_operation *send)
{
    uint64_t faults = reading->reader->faults;
    uint32_t flags = ucx_request_flags(reading, request);
    if (!(flags & (UCX_NEW_PROTOCOL | UCX_OLD_TAG_SEND)) || (flags & UCX_TAG_RECEIVE))
        return false;
    *send = begin(reading, request, MQS_SENDS);
    send->record.state = MQ_STATE_PENDING;
    if (!(flags & UCX_NEW_PROTOCOL))
        load_old_send(reading, request, send);
    else if (!load_new_send(reading, request, send))
        return false;
    send->endpoint = ucx_find_endpoint(reading->worker, ucx_word(reading, request, UCX_SEND_ENDPOINT));
    if (send->has_tag)
        send->tag = ucx_word(reading, request, reading->request.send_tag);
    if (flags & UCX_HAS_CALLBACK)
        send->callback = ucx_word(reading, request, CALLBACK);
    uint64_t id = ucx_word(reading, request, UCX_REQUEST_ID);
    if (flags & UCX_COMPLETED)
        send->record.state = was_cancelled(reading, request) ? MQ_STATE_CANCELLED : MQ_STATE_COMPLETE;
    else if (flags & UCX_SYNC_ACKNOWLEDGED)
        send->record.state = MQ_STATE_MATCHED;
    else if (id)
        send->record.transfer = id;
    return send->record.bytes <= INT64_MAX && reading->reader->faults == faults;
}
