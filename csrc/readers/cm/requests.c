/* What Open MPI's own requests say, which is the same on every provider. */
#include "../openmpi/requests.h"
#include "../openmpi/communicators.h"
#include "../openmpi/containers.h"
#include "cm.h"

/* A heavy request is persistent or buffered, and keeps its call's arguments. */
enum { HEAVY_SEND, LIGHT_SEND, HEAVY_RECEIVE, LIGHT_RECEIVE };
enum { HEAVY_BUFFER = 0, HEAVY_PEER = 16, HEAVY_TAG = 20 };
/* The part that every MTL's request starts with is the last member of cm's. */
enum { MTL_COMMON_SIZE = 16, MTL_RECEIVE = 1 };
/* In a convertor, after its object. */
enum { CONVERTOR_BYTES = 8, CONVERTOR_DATATYPE = 24, CONVERTOR_BUFFER = 56 };
enum { COMPLETED = 1 };

void cm_mark(struct cm *cm, int queue, const char *reason)
{
    if (!cm->incomplete[queue])
        cm->incomplete[queue] = reason;
}

struct cm_request *cm_add_request(struct cm *cm, const struct cm_request *request)
{
    struct cm_request *all =
        mq_grow(cm->requests, cm->request_count, &cm->request_capacity, sizeof *all, MQSX_MAX_OPERATIONS);
    if (!all) {
        cm_mark(cm, request->queue,
                "there are more operations than the limit of 1,000,000, or than memory allows");
        return NULL;
    }
    cm->requests = all;
    all[cm->request_count] = *request;
    return &all[cm->request_count++];
}

static uint64_t in_convertor(const struct ompi *ompi, uint64_t convertor, int offset)
{
    return ompi_word(ompi, convertor, ompi->classes[CLASS_OBJECT].size + offset);
}

static bool read_data(const struct ompi *ompi, uint64_t convertor, uint64_t datatype,
                      struct mq_operation *operation)
{
    uint64_t bytes = in_convertor(ompi, convertor, CONVERTOR_BYTES);
    int64_t size = ompi_read_datatype(ompi, datatype, operation);
    if (bytes > INT64_MAX || (bytes && (size <= 0 || bytes % (uint64_t)size)))
        return false;
    operation->bytes = bytes;
    if (size > 0)
        operation->count = bytes / (uint64_t)size;
    operation->buffer = in_convertor(ompi, convertor, CONVERTOR_BUFFER);
    return true;
}

/* MPI_Mrecv leaves the MTL's part as an earlier receive had it. */
static bool is_receiving(const struct ompi *ompi, uint64_t mtl, uint64_t comm)
{
    uint64_t convertor = ompi_word(ompi, mtl, MTL_CONVERTOR);
    return ompi_int(ompi, mtl, MTL_TYPE) == MTL_RECEIVE && !ompi_unsigned(ompi, mtl, MTL_HAS_ENDED, 1) &&
           ompi_word(ompi, mtl, MTL_COMMUNICATOR) == comm && ompi_is(ompi, convertor, CLASS_CONVERTOR) &&
           ompi_word(ompi, mtl, MTL_LENGTH) == in_convertor(ompi, convertor, CONVERTOR_BYTES);
}

/* The MTL keeps no mask, so a wildcard in the match bits looks like 0. Only libfabric can tell them apart. */
static bool read_envelope(const struct cm *cm, struct cm_request *receive)
{
    const struct ompi *ompi = &cm->ompi;
    struct cm_envelope envelope = cm_envelope_in(cm, ompi_word(ompi, receive->mtl, MTL_MATCH));
    uint64_t address = ompi_word(ompi, receive->mtl, MTL_ADDRESS);
    if (envelope.context != ompi_int(ompi, receive->comm, ompi->comm.index) || envelope.tag == OMPI_ANY)
        return false;
    if (envelope.tag)
        ompi_set_tag(ompi, envelope.tag, &receive->operation);
    if (cm->settings.source_bits)
        return !envelope.source || cm_set_peer(cm, receive->comm, envelope.source, &receive->operation);
    if (address == cm->settings.any_address)
        return cm_set_peer(cm, receive->comm, OMPI_ANY, &receive->operation);
    return cm_set_peer_at(cm, receive->comm, address, &receive->operation);
}

static bool read_outcome(const struct ompi *ompi, uint64_t request, struct cm_request *receive)
{
    struct mq_operation *operation = &receive->operation;
    uint64_t status = request + (uint64_t)ompi->request.status;
    if (ompi_int(ompi, status, ompi->status.cancelled)) {
        operation->state = MQ_STATE_CANCELLED;
        return true;
    }
    /* Its tag is in the status even where it has failed, or the request has no other. */
    int32_t tag = ompi_int(ompi, status, ompi->status.tag),
            source = ompi_int(ompi, status, ompi->status.source);
    if (tag < OMPI_ANY)
        ompi_set_tag(ompi, tag, operation);
    if (ompi_int(ompi, status, ompi->status.error) || tag < 0)
        return true;
    operation->actual_tag = tag;
    operation->actual_bytes = ompi_word(ompi, status, ompi->status.bytes) & INT64_MAX;
    return source >= 0 && ompi_read_peer(ompi, receive->comm, source, &operation->actual_peer,
                                         &operation->actual_world_peer);
}

static bool read_receive(const struct cm *cm, uint64_t request, bool is_heavy, struct cm_request *receive)
{
    struct mq_operation *operation = &receive->operation;
    if (operation->state == MQ_STATE_COMPLETE)
        return read_outcome(&cm->ompi, request, receive);
    if (is_heavy)
        return true;
    if (is_receiving(&cm->ompi, receive->mtl, receive->comm))
        return read_envelope(cm, receive);
    operation->state = MQ_UNKNOWN;
    return true;
}

static void read_send(const struct ompi *ompi, uint64_t request, uint64_t mode,
                      struct mq_operation *operation)
{
    static const uint8_t modes[] = {MQ_MODE_SYNCHRONOUS, MQ_MODE_STANDARD, MQ_MODE_BUFFERED, MQ_MODE_READY,
                                    MQ_MODE_STANDARD};
    if (mode < sizeof modes / sizeof *modes)
        operation->mode = modes[mode];
    if (!operation->persistent) /* Waiting for a persistent one overwrites its status. */
        ompi_set_tag(ompi, ompi_int(ompi, request, ompi->request.status + ompi->status.tag), operation);
}

static void read_state(const struct cm *cm, uint64_t request, struct mq_operation *operation)
{
    const struct ompi *ompi = &cm->ompi;
    /* Not a flag: past 0 and 1 it points to the object on which a caller waits. */
    uint64_t completion = ompi_word(ompi, request, ompi->request.complete);
    bool is_active = ompi_int(ompi, request, ompi->request.state) == OMPI_ACTIVE;
    bool is_freed = ompi_int(ompi, request, ompi->pml_request.freed);
    /* A buffered send is complete for the program before it is for the PML. */
    bool is_over = ompi_int(ompi, request, ompi->pml_request.complete);
    operation->state = !is_over ? MQ_STATE_PENDING : is_active ? MQ_STATE_COMPLETE : MQ_STATE_INACTIVE;
    if (completion || is_freed || !is_active)
        operation->waited_on = completion > COMPLETED;
}

static bool read_pooled(struct cm *cm, uint64_t address, int queue)
{
    const struct ompi *ompi = &cm->ompi;
    uint64_t faults = ompi->reader->faults;
    int32_t kind = ompi_int(ompi, address, ompi->pml_request.kind);
    bool is_send = queue == MQS_SENDS, is_heavy = kind == (is_send ? HEAVY_SEND : HEAVY_RECEIVE);
    int light_size = is_send ? cm->light_send_size : cm->light_receive_size;
    int size = is_heavy ? ompi->classes[is_send ? CLASS_CM_SEND : CLASS_CM_RECEIVE].size : light_size;
    struct cm_request request = {.mtl = address + (uint64_t)(size - MTL_COMMON_SIZE),
                                 .comm = ompi_word(ompi, address, ompi->pml_request.comm),
                                 .queue = queue,
                                 .order = INT64_MAX,
                                 .operation = MQ_BLANK_OPERATION};
    struct mq_operation *operation = &request.operation;
    if (ompi_word(ompi, request.mtl, MTL_REQUEST) != address ||
        !ompi_is(ompi, request.comm, CLASS_COMMUNICATOR) ||
        ompi_communicator_at(&cm->contexts, ompi_int(ompi, request.comm, ompi->comm.index)) != request.comm)
        return false;
    operation->request = address;
    operation->persistent = ompi_unsigned(ompi, address, ompi->request.persistent, 1);
    read_state(cm, address, operation);
    uint64_t convertor = address + (uint64_t)ompi->pml_request.datatype + 8;
    if (!read_data(ompi, convertor, ompi_word(ompi, address, ompi->pml_request.datatype), operation))
        return false;
    uint64_t arguments = address + (uint64_t)(light_size - MTL_COMMON_SIZE);
    if (is_heavy) {
        operation->buffer = ompi_word(ompi, arguments, HEAVY_BUFFER);
        ompi_set_tag(ompi, ompi_int(ompi, arguments, HEAVY_TAG), operation);
        if (!cm_set_peer(cm, request.comm, ompi_int(ompi, arguments, HEAVY_PEER), operation))
            return false;
    }
    if (is_send)
        read_send(ompi, address, ompi_unsigned(ompi, convertor, ompi->classes[CLASS_CONVERTOR].size, 4),
                  operation);
    else if (!read_receive(cm, address, is_heavy, &request))
        return false;
    if (operation->internal && operation->waited_on == MQ_UNKNOWN) {
        operation->part_of = ompi_part_of(&cm->awaited, request.comm, operation->tag);
        if (ompi_is_awaited(&cm->awaited, request.comm, operation->tag))
            operation->waited_on = true;
    }
    return ompi->reader->faults == faults && cm_add_request(cm, &request);
}

static bool visit_pooled(void *context, uint64_t request)
{
    struct cm *cm = context;
    const struct ompi *ompi = &cm->ompi;
    uint64_t faults = ompi->reader->faults;
    int queue = ompi_is(ompi, request, CLASS_CM_SEND) ? MQS_SENDS : MQS_RECEIVES;
    int32_t state = ompi_int(ompi, request, ompi->request.state);
    /* A request is inactive for a moment while it is filled in, and has not been posted yet. */
    bool is_in_use = state == OMPI_INACTIVE ? ompi_unsigned(ompi, request, ompi->request.persistent, 1)
                                            : state != OMPI_INVALID;
    if ((is_in_use && !read_pooled(cm, request, queue)) || ompi->reader->faults != faults)
        cm_mark(cm, queue, CM_TORN);
    return true;
}

/* MPI_Recv keeps the two parts of its request, and its convertor, in its own frame. A stack also holds what
 * is left of earlier ones, in which the end of the receive has changed each of the last three things. */
static bool is_blocking_receive(const struct ompi *ompi, uint64_t mtl)
{
    enum { FRAME = 4096 };
    uint64_t request = ompi_word(ompi, mtl, MTL_REQUEST);
    if (request - mtl + FRAME > (uint64_t)2 * FRAME || ompi_int(ompi, mtl, MTL_TYPE) != MTL_RECEIVE)
        return false;
    uint64_t comm = ompi_word(ompi, mtl, MTL_COMMUNICATOR);
    return ompi_int(ompi, request, ompi->request.state) == OMPI_ACTIVE &&
           ompi_int(ompi, request, ompi->pml_request.kind) == LIGHT_RECEIVE &&
           ompi_is(ompi, comm, CLASS_COMMUNICATOR) && is_receiving(ompi, mtl, comm) &&
           ompi_word(ompi, request, ompi->request.complete) != COMPLETED &&
           ompi_int(ompi, request, ompi->request.status + ompi->status.tag) == OMPI_ANY;
}

struct cm_request *cm_add_blocking_receive(struct cm *cm, uint64_t mtl)
{
    const struct ompi *ompi = &cm->ompi;
    if (!is_blocking_receive(ompi, mtl))
        return NULL;
    struct cm_request receive = {mtl, ompi_word(ompi, mtl, MTL_COMMUNICATOR), MQS_RECEIVES, INT64_MAX,
                                 .operation = MQ_BLANK_OPERATION};
    uint64_t faults = ompi->reader->faults, convertor = ompi_word(ompi, mtl, MTL_CONVERTOR);
    receive.operation.state = MQ_STATE_PENDING;
    receive.operation.waited_on = true;
    if (read_data(ompi, convertor, in_convertor(ompi, convertor, CONVERTOR_DATATYPE), &receive.operation) &&
        read_envelope(cm, &receive) && ompi->reader->faults == faults)
        return cm_add_request(cm, &receive);
    cm_mark(cm, MQS_RECEIVES, CM_TORN);
    return NULL;
}

/* The frames of the progress loop hold arrays of completions and of events. */
static void read_stacks(struct cm *cm)
{
    enum { MAX_THREADS = 4096, SEARCHED_BYTES = 24576 };
    struct mq_reader *reader = cm->ompi.reader;
    bool is_whole = mq_stack_pointer(reader, 0);
    for (int thread = 0; thread < MAX_THREADS && !mq_exhausted(reader); thread++) {
        uint64_t start = mq_stack_pointer(reader, thread) & ~(uint64_t)7;
        if (!start)
            break;
        uint64_t length = mq_stack_length(reader, start, SEARCHED_BYTES);
        is_whole &= length > 0;
        for (uint64_t offset = 0; offset + MTL_PARENT < length; offset += 8)
            (void)cm_add_blocking_receive(cm, start + offset);
    }
    /* libfabric leads to those that are still posted, so only one that is being filled would be missed. */
    if (!is_whole && !cm->ofi.has_receives)
        cm_mark(cm, MQS_RECEIVES,
                "a blocking receive is kept on its thread's stack, which could not be read; look at the live "
                "rank, "
                "or at a whole core, with `mpiqueues show` or gdb");
}

void cm_read_requests(struct cm *cm)
{
    const struct ompi *ompi = &cm->ompi;
    ompi_find_awaited(ompi, &cm->awaited);
    if (!ompi_walk_pool(ompi, mq_symbol(ompi->reader, "mca_pml_base_send_requests"), CLASS_CM_SEND,
                        visit_pooled, cm))
        cm_mark(cm, MQS_SENDS, CM_TORN);
    if (!ompi_walk_pool(ompi, mq_symbol(ompi->reader, "mca_pml_base_recv_requests"), CLASS_CM_RECEIVE,
                        visit_pooled, cm))
        cm_mark(cm, MQS_RECEIVES, CM_TORN);
    read_stacks(cm);
}
