/* Turn the PML's UCX operations into MPI's. From the top, a tag holds MPI's tag in 24 bits with its sign,
 * the sender's rank in 20, and the receiver's context id in 20. A wildcard is a gap in the mask. */
#include "../openmpi/communicators.h"
#include "../openmpi/requests.h"
#include "pml.h"

#define CONTEXT_BITS UINT64_C(0xfffff)
#define SOURCE_BITS (CONTEXT_BITS << 20)
#define TAG_BITS (UINT64_C(0x7fffff) << 40)
#define SIGN_BIT (UINT64_C(1) << 63)

static const char not_understood[] = "UCX holds an operation whose tag or peer makes no sense to Open MPI: "
                                     "the rank stopped in the middle of an "
                                     "update, or its memory is corrupt; let it run and look again";
static const char lost_tag[] =
    "a send is being transferred, and UCX no longer keeps its communicator or tag; "
    "the receiver shows it as a matched receive";
static const char freed_communicator[] =
    "UCX holds a send whose communicator has been freed; the receiver may show its message";

static int32_t tag_of(uint64_t tag)
{
    int32_t magnitude = (int32_t)((tag & TAG_BITS) >> 40);
    return tag & SIGN_BIT ? magnitude - (1 << 23) : magnitude;
}

static int32_t source_of(uint64_t tag)
{
    return (int32_t)((tag & SOURCE_BITS) >> 20);
}

static bool is_outstanding(const struct ucx_operation *operation)
{
    return operation->record.state != MQ_STATE_COMPLETE && operation->record.state != MQ_STATE_CANCELLED;
}

void pml_mark(struct pml *pml, const struct ucx_operation *operation, const char *reason)
{
    if (is_outstanding(operation) && !pml->incomplete[operation->queue])
        pml->incomplete[operation->queue] = reason;
}

static void add_stray(struct pml *pml, const struct ucx_operation *operation)
{
    int64_t context = (int64_t)(operation->tag & CONTEXT_BITS);
    if (pml->contexts.has_stray || !is_outstanding(operation))
        return;
    if (ompi_communicator_at(&pml->contexts,
                             context)) /* The receiver's id for one communicator is ours for another. */
        pml_mark(pml, operation, freed_communicator);
    else
        ompi_list_stray(&pml->contexts, context, &operation->record, operation->queue);
}

void pml_add(struct pml *pml, uint64_t comm, const struct ucx_operation *operation,
             const struct mq_operation *record)
{
    ompi_list_operation(&pml->contexts, comm, record, operation->queue, operation->order);
}

/* An ompi_request_t ends with a callback's data, and the communicator of a non-blocking call. */
static uint64_t word_from_end(const struct ompi *ompi, uint64_t request, int words)
{
    return ompi_word(ompi, request, ompi->classes[CLASS_REQUEST].size - words * ompi->reader->word);
}

static bool is_blocking(const struct pml *pml, const struct ucx_operation *operation)
{
    return !operation->pooled ||
           (operation->callback && operation->callback == pml->send_callbacks[PML_BLOCKING]);
}

static bool is_buffered(const struct pml *pml, const struct ucx_operation *operation)
{
    return operation->callback && operation->callback == pml->send_callbacks[PML_BUFFERED];
}

/* The program's handle. Starting a persistent request makes an ordinary one, which points back to it. */
static uint64_t handle_of(const struct pml *pml, const struct ucx_operation *operation)
{
    const struct ompi *ompi = &pml->ompi;
    uint64_t request = operation->record.request, owner = word_from_end(ompi, request, 2);
    bool is_persistent = owner && pml->persistent_class &&
                         ompi_word(ompi, owner, ompi->class_offset) == pml->persistent_class &&
                         ompi_word(ompi, owner, ompi->classes[CLASS_REQUEST].size) == request;
    return is_persistent ? owner : request;
}

/* Says whose request it is, and whether a call waits for it. Returns false if it is not Open MPI's. */
static bool read_request(const struct pml *pml, uint64_t comm, const struct ucx_operation *operation,
                         struct mq_operation *record)
{
    enum { COMPLETED = 1 };
    const struct ompi *ompi = &pml->ompi;
    if (operation->pooled && !ompi_is(ompi, record->request, CLASS_REQUEST))
        return false;
    if (is_buffered(pml, operation)) {
        record->mode = MQ_MODE_BUFFERED;
        record->system_buffer = true;
        record->request = MQ_UNKNOWN_WIDE; /* The call has returned, and left the program none. */
    } else if (is_blocking(pml, operation)) {
        if (is_outstanding(operation) && (operation->pooled || operation->in_caller))
            record->waited_on = true;
    } else if (operation->released || !is_outstanding(operation)) {
        record->waited_on = false;
    } else {
        record->request = handle_of(pml, operation);
        record->persistent = record->request != operation->record.request;
        if (record->internal)
            record->part_of = ompi_part_of(&pml->awaited, comm, record->tag);
        /* Not a flag: past 0 and 1 it points to the object on which a caller waits. */
        if (ompi_word(ompi, record->request, ompi->request.complete) > COMPLETED ||
            (record->internal && ompi_is_awaited(&pml->awaited, comm, record->tag)))
            record->waited_on = true;
    }
    return true;
}

/* For a receive or an unexpected message. */
static bool read_envelope(const struct pml *pml, uint64_t comm, const struct ucx_operation *operation,
                          struct mq_operation *record)
{
    const struct ompi *ompi = &pml->ompi;
    bool any_source = !(operation->mask & SOURCE_BITS), any_tag = !(operation->mask & TAG_BITS);
    if (operation->mask != ~((any_source ? SOURCE_BITS : 0) | (any_tag ? TAG_BITS : 0)))
        return false;
    if (!any_tag && tag_of(operation->tag) == OMPI_ANY)
        return false;
    ompi_set_tag(ompi, any_tag ? OMPI_ANY : tag_of(operation->tag), record);
    int32_t source = any_source ? OMPI_ANY : source_of(operation->tag);
    if (!ompi_read_peer(ompi, comm, source, &record->peer, &record->world_peer))
        return false;
    if (!operation->has_sender_tag)
        return true;
    record->actual_tag = tag_of(operation->sender_tag);
    return ompi_read_peer(ompi, comm, source_of(operation->sender_tag), &record->actual_peer,
                          &record->actual_world_peer);
}

static bool read_destination(const struct pml *pml, uint64_t comm, const struct ucx_operation *send,
                             struct mq_operation *record)
{
    const struct ompi *ompi = &pml->ompi;
    if (send->has_tag) {
        if (source_of(send->tag) != ompi_int(ompi, comm, ompi->comm.rank) || tag_of(send->tag) == OMPI_ANY)
            return false;
        ompi_set_tag(ompi, tag_of(send->tag), record);
    }
    int32_t rank = pml_rank_of(pml, comm, send->endpoint);
    return rank >= 0 && ompi_read_peer(ompi, comm, rank, &record->peer, &record->world_peer);
}

static uint64_t communicator_in_tag(const struct pml *pml, const struct ucx_operation *operation)
{
    int64_t context = (int64_t)(operation->tag & CONTEXT_BITS);
    if (operation->queue == MQS_SENDS)
        return pml_communicator_of_send(pml, operation->endpoint, context, source_of(operation->tag));
    return ompi_communicator_at(&pml->contexts, context);
}

/* For a send that has lost its tag. */
static uint64_t communicator_of(const struct pml *pml, const struct ucx_operation *send)
{
    const struct ompi *ompi = &pml->ompi;
    if (is_blocking(pml, send) || is_buffered(pml, send))
        return pml_only_communicator_with(pml, send->endpoint);
    uint64_t comm = word_from_end(ompi, handle_of(pml, send), 1);
    return comm && ompi_communicator_at(&pml->contexts, ompi_int(ompi, comm, ompi->comm.index)) == comm ? comm
                                                                                                        : 0;
}

/* UCX sends a large message's fragments with requests from the same pool, and callbacks of its own. */
static bool is_fragment(const struct pml *pml, const struct ucx_operation *send)
{
    if (send->has_tag || !send->pooled || !is_outstanding(send))
        return false;
    for (size_t i = 0; i < PML_CALLBACKS; i++)
        if (send->callback && send->callback == pml->send_callbacks[i])
            return false;
    return true;
}

static void add_operation(struct pml *pml, const struct ucx_operation *operation)
{
    struct mq_operation record = operation->record;
    if (is_fragment(pml, operation))
        return;
    uint64_t comm =
        operation->has_tag ? communicator_in_tag(pml, operation) : communicator_of(pml, operation);
    if (!comm && operation->has_tag) {
        add_stray(pml, operation);
        return;
    }
    if (!comm) {
        pml_mark(pml, operation, lost_tag);
        return;
    }
    bool sound = operation->queue == MQS_SENDS ? read_destination(pml, comm, operation, &record)
                                               : read_envelope(pml, comm, operation, &record);
    if (sound && operation->queue != MQS_UNEXPECTED)
        sound = read_request(pml, comm, operation, &record);
    if (sound)
        pml_add(pml, comm, operation, &record);
    else
        pml_mark(pml, operation, not_understood);
}

void pml_add_operations(struct pml *pml)
{
    static const char *const callbacks[PML_CALLBACKS] = {
        [PML_BLOCKING] = "mca_pml_ucx_send_completion_empty",
        [PML_BUFFERED] = "mca_pml_ucx_bsend_completion",
        "mca_pml_ucx_send_completion",
        "mca_pml_ucx_send_nbx_completion",
        "mca_pml_ucx_psend_completion",
    };
    struct mq_reader *reader = pml->ompi.reader;
    for (size_t i = 0; i < PML_CALLBACKS; i++)
        pml->send_callbacks[i] = mq_symbol(reader, callbacks[i]);
    pml->persistent_class = mq_symbol(reader, "mca_pml_ucx_persistent_request_t_class");
    ompi_find_awaited(&pml->ompi, &pml->awaited);
    for (size_t i = 0; i < pml->worker->operation_count; i++)
        add_operation(pml, &pml->worker->operations[i]);
}
