/* No list holds sends, or receives that are matched. They are found in the pool of requests, and on the
 * stacks of the threads, where an MPI may keep the request of a blocking call. */
#include "unqueued.h"
#include "containers.h"
#include "requests.h"

static void add_send(struct ucx_reading *reading, uint64_t request, struct ucx_operation *send)
{
    bool completed = ucx_request_flags(reading, request) & UCX_COMPLETED;
    /* With an id it waits for its peer. Without one, the next step is this process's. */
    if (!completed && send->record.transfer == MQ_UNKNOWN_WIDE)
        reading->ucx->unsent++;
    if (send->endpoint)
        ucx_add_operation(reading, send);
    else if (!completed)
        ucx_mark(reading, MQS_SENDS, ucx_torn);
}

static void read_pooled(struct ucx_reading *reading, uint64_t request)
{
    struct ucx_operation operation;
    uint64_t faults = reading->reader->faults;
    uint32_t flags = ucx_request_flags(reading, request);
    if (ucx_set_has(&reading->posted, request))
        return;
    if (ucx_load_receive(reading, request, &operation)) {
        operation.pooled = true;
        ucx_settle_unqueued(reading, request, &operation);
        ucx_add_operation(reading, &operation);
    } else if (ucx_load_send(reading, request, &operation)) {
        operation.pooled = true;
        add_send(reading, request, &operation);
    } else if (!(flags & UCX_COMPLETED)) {
        reading->ucx->unsent++; /* Mostly UCX's own: an acknowledgement, or the fetching of data. */
        if ((flags & (UCX_TAG_RECEIVE | UCX_OLD_TAG_SEND)) || reading->reader->faults != faults)
            ucx_mark(reading, flags & UCX_TAG_RECEIVE ? MQS_RECEIVES : MQS_SENDS, ucx_torn);
    }
}

/* A chunk is the next chunk, its elements and their number. An element in use starts with its pool. */
static bool walk_pool(struct ucx_reading *reading)
{
    struct ucx_walk chunks = ucx_walk(reading->reader, 0);
    for (uint64_t chunk = reading->pool_chunks; chunk; chunk = ucx_word(reading, chunk, 0)) {
        uint64_t elements = ucx_word(reading, chunk, 8), count = ucx_unsigned(reading, chunk, 16, 4);
        if (!ucx_move(&chunks, chunk) || elements - chunk > reading->pool_stride || !count)
            return false;
        for (uint64_t element = elements; count; count--, element += reading->pool_stride) {
            uint64_t faults = reading->reader->faults;
            if (ucx_word(reading, element, 0) == reading->pool)
                read_pooled(reading, element + 8);
            else if (reading->reader->faults != faults)
                return false;
        }
    }
    return !mq_exhausted(reading->reader);
}

void ucx_read_pool(struct ucx_reading *reading)
{
    if (walk_pool(reading))
        return;
    ucx_mark(reading, MQS_SENDS, ucx_torn);
    ucx_mark(reading, MQS_RECEIVES, ucx_torn);
    reading->ucx->transit_is_known = false;
}

/* A stack also holds what is left of earlier requests, partly overwritten. UCX takes back a request's id,
 * and takes it out of every queue, before the request completes. */
static bool is_in_use(struct ucx_reading *reading, uint64_t request)
{
    uint64_t id = ucx_word(reading, request, UCX_REQUEST_ID);
    bool has_indirect_id = (id & 1) && ucx_is_linked(reading->reader, request + UCX_SEND_LIST);
    return id == request || has_indirect_id || ucx_set_has(&reading->waiting, request);
}

static bool may_be_in_use(const struct ucx_reading *reading, uint64_t request)
{
    enum { FLAGS_NEVER_SET = UCX_RELEASED | UCX_HAS_CALLBACK | UCX_SYNC | 0x3200 };
    return !ucx_word(reading, request, UCX_REQUEST_ID) &&
           !(ucx_request_flags(reading, request) & FLAGS_NEVER_SET);
}

static bool has_unread_lane(const struct ucx_endpoint *endpoint)
{
    for (size_t i = 0; !endpoint->failed && i < endpoint->lane_count; i++)
        if (endpoint->lanes[i].queued == MQ_UNKNOWN_WIDE)
            return true;
    return false;
}

/* The transport has the send's data, or has taken the request from its queue to try it again. */
static bool seems_in_use(const struct ucx_reading *reading, uint64_t request,
                         const struct ucx_endpoint *endpoint)
{
    enum { MAX_COMPLETIONS = 1 << 16 };
    for (size_t i = 0; i < endpoint->lane_count; i++)
        if (endpoint->lanes[i].busy)
            return true;
    uint64_t completions = ucx_unsigned(reading, request, reading->request.send_completion_count, 4);
    return completions && completions < MAX_COMPLETIONS;
}

static void read_stacked(struct ucx_reading *reading, uint64_t request)
{
    enum { LOW_FLAGS = 0x3ffff, BLOCKS_OFFLOAD = 0x800 };
    struct ucx_operation operation;
    uint32_t flags = ucx_request_flags(reading, request);
    if ((flags & LOW_FLAGS & ~(uint32_t)BLOCKS_OFFLOAD) == UCX_TAG_RECEIVE) {
        if (ucx_set_has(&reading->posted, request) || !ucx_load_receive(reading, request, &operation))
            return;
        ucx_settle_unqueued(reading, request, &operation);
        if (operation.has_sender_tag)
            ucx_add_operation(reading, &operation);
        return;
    }
    if ((flags & UCX_COMPLETED) ||
        !ucx_find_endpoint(reading->worker, ucx_word(reading, request, UCX_SEND_ENDPOINT)) ||
        !ucx_load_send(reading, request, &operation) || !operation.endpoint)
        return;
    operation.in_caller = is_in_use(reading, request);
    if (!operation.in_caller && !may_be_in_use(reading, request))
        return;
    if (operation.in_caller || seems_in_use(reading, request, operation.endpoint))
        add_send(reading, request, &operation);
    else if (has_unread_lane(operation.endpoint))
        ucx_mark(
            reading, MQS_SENDS,
            "a blocking send may wait in a transport whose queue mpiqueues does not read, such as dc_mlx5 or "
            "rc_mlx5; start the job under `mpiqueues track`");
}

/* The kernel's auxiliary vector lies above the main thread's frames, and below its environment, which must
 * stay out of recordings. It gives the size of a page and then the clock's rate. */
static bool is_auxiliary_vector(const struct ucx_reading *reading, uint64_t address)
{
    enum { PAGE_SIZE_KEY = 6, CLOCK_RATE_KEY = 17, CLOCK_RATE = 100 };
    return ucx_word(reading, address, 0) == PAGE_SIZE_KEY &&
           ucx_word(reading, address, 16) == CLOCK_RATE_KEY && ucx_word(reading, address, 24) == CLOCK_RATE;
}

/* A blocked call's frames are the innermost, and take one or two kilobytes. */
static bool read_stack(struct ucx_reading *reading, uint64_t stack_pointer)
{
    enum { SEARCHED_BYTES = 8192 };
    uint64_t start = stack_pointer - stack_pointer % 8;
    for (uint64_t offset = 0; offset < SEARCHED_BYTES; offset += 8) {
        uint64_t word;
        if (!mq_read(reading->reader, start + offset, sizeof word, &word))
            return offset > 0;
        if (is_auxiliary_vector(reading, start + offset))
            break;
        read_stacked(reading, start + offset);
    }
    return true;
}

void ucx_read_stacks(struct ucx_reading *reading)
{
    enum { MAX_THREADS = 4096 };
    bool whole = mq_stack_pointer(reading->reader, 0);
    for (int thread = 0; thread < MAX_THREADS; thread++) {
        uint64_t stack_pointer = mq_stack_pointer(reading->reader, thread);
        if (!stack_pointer)
            break;
        whole &= read_stack(reading, stack_pointer);
    }
    if (!whole)
        ucx_mark(reading, MQS_SENDS,
                 "a blocking send is kept on its thread's stack, which could not be read; look at the live "
                 "rank, or at a whole core, with `mpiqueues show` or gdb");
}
