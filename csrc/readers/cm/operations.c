/* Join Open MPI's requests with libfabric's operations, by the pointer that the one gave the other. */
#include "../openmpi/requests.h"
#include "cm.h"
#include <stdlib.h>

struct joining {
    struct cm *cm;
    size_t sorted; /* The requests after these are of blocking calls, to which only libfabric led. */
};

static int by_mtl(const void *left, const void *right)
{
    uint64_t a = ((const struct cm_request *)left)->mtl, b = ((const struct cm_request *)right)->mtl;
    return (a > b) - (a < b);
}

static struct cm_request *request_at(const struct joining *joining, uint64_t mtl)
{
    enum { MOST_BLOCKING = 4096 };
    const struct cm *cm = joining->cm;
    struct cm_request key = {.mtl = mtl};
    struct cm_request *found =
        joining->sorted ? bsearch(&key, cm->requests, joining->sorted, sizeof key, by_mtl) : NULL;
    for (size_t i = joining->sorted; !found && i < cm->request_count && i < joining->sorted + MOST_BLOCKING;
         i++)
        if (cm->requests[i].mtl == mtl)
            found = &cm->requests[i];
    return found;
}

static bool take_receive(const struct joining *joining, const struct ofi_operation *found)
{
    struct cm *cm = joining->cm;
    const struct ompi *ompi = &cm->ompi;
    uint64_t mtl = found->context - MTL_CONTEXT;
    struct cm_request *receive = request_at(joining, mtl);
    struct cm_envelope wanted = cm_envelope_in(cm, found->tag), ignored = cm_envelope_in(cm, found->ignored);
    receive = receive ? receive : cm_add_blocking_receive(cm, mtl);
    if (!receive || receive->queue != MQS_RECEIVES || receive->operation.state != MQ_STATE_PENDING ||
        ompi_word(ompi, mtl, MTL_MATCH) != found->tag)
        return false;
    receive->is_posted = true;
    receive->order = found->order;
    ompi_set_tag(ompi, ignored.tag ? OMPI_ANY : wanted.tag, &receive->operation);
    return !cm->settings.source_bits ||
           cm_set_peer(cm, receive->comm, ignored.source ? OMPI_ANY : wanted.source, &receive->operation);
}

/* MPI_Send's request is on the stack, and has nothing but its length. */
static struct cm_request *add_blocking_send(struct cm *cm, uint64_t mtl, const struct ofi_operation *found)
{
    uint64_t faults = cm->ompi.reader->faults, length = ompi_word(&cm->ompi, mtl, MTL_LENGTH);
    if (cm->ompi.reader->faults != faults || length > INT64_MAX)
        return NULL;
    struct cm_envelope envelope = cm_envelope_in(cm, found->tag);
    struct cm_request send = {mtl, 0, MQS_SENDS, INT64_MAX, .operation = MQ_BLANK_OPERATION};
    if (found->has_tag && envelope.tag != OMPI_ANY)
        send.comm = cm_communicator_of_send(cm, envelope.context, cm_peer_at(cm, found->address));
    if (!send.comm) {
        cm_mark(cm, MQS_SENDS,
                "a blocking send is under way, and its communicator cannot be told; " CM_TRACK);
        return NULL;
    }
    ompi_set_tag(&cm->ompi, envelope.tag, &send.operation);
    send.operation.bytes = length;
    send.operation.state = MQ_STATE_PENDING;
    send.operation.waited_on = true;
    return cm_add_request(cm, &send);
}

/* `found` is the send itself, or the receive for its acknowledgement. Returns null if they disagree. */
static struct cm_request *join_send(const struct joining *joining, uint64_t mtl,
                                    const struct ofi_operation *found)
{
    struct cm *cm = joining->cm;
    struct cm_request *send = request_at(joining, mtl);
    send = send ? send : add_blocking_send(cm, mtl, found);
    if (!send || send->queue != MQS_SENDS || send->operation.state != MQ_STATE_PENDING)
        return NULL;
    send->is_posted = true;
    if (send->order == INT64_MAX)
        send->order = found->order;
    bool has_peer =
        found->address == OFI_NO_ADDRESS || cm_set_peer_at(cm, send->comm, found->address, &send->operation);
    return has_peer ? send : NULL;
}

static bool take_send(const struct joining *joining, const struct ofi_operation *found)
{
    if (!found->context) /* An acknowledgement, or a message whose send has returned. */
        return true;
    struct cm_request *send = join_send(joining, found->context - MTL_CONTEXT, found);
    if (send) {
        send->operation.protocol = found->protocol;
        send->operation.transfer = found->transfer;
    }
    return send;
}

static bool take_acknowledgement(const struct joining *joining, const struct ofi_operation *found)
{
    const struct cm *cm = joining->cm;
    struct ofi_operation answer = *found;
    if (cm->settings.source_bits) /* The MTL then passes any address. */
        answer.address = OFI_NO_ADDRESS;
    struct cm_request *send =
        join_send(joining, ompi_word(&cm->ompi, found->context - MTL_CONTEXT, MTL_PARENT), &answer);
    if (!send)
        return false;
    struct mq_operation *operation = &send->operation;
    operation->mode = MQ_MODE_SYNCHRONOUS;
    if (operation->transfer == MQ_UNKNOWN_WIDE && found->is_last_alike)
        operation->transfer = ofi_transfer_of_envelope(operation->world_peer, operation->tag);
    return true;
}

static bool list_message(struct cm *cm, const struct ofi_operation *found)
{
    const struct ompi *ompi = &cm->ompi;
    struct cm_envelope envelope = cm_envelope_in(cm, found->tag);
    struct mq_operation message = MQ_BLANK_OPERATION;
    if (envelope.protocol & CM_ACKNOWLEDGEMENT || envelope.tag == OMPI_ANY)
        return false; /* The receive for an acknowledgement is posted before its send. */
    ompi_set_tag(ompi, envelope.tag, &message);
    message.state = MQ_STATE_PENDING;
    message.bytes = found->bytes;
    message.protocol = found->protocol;
    message.transfer = found->transfer;
    if (envelope.protocol == CM_SYNCHRONOUS) {
        message.mode = MQ_MODE_SYNCHRONOUS;
        if (message.transfer == MQ_UNKNOWN_WIDE)
            message.transfer =
                ofi_transfer_of_envelope(ompi_int(ompi, ompi->world, ompi->comm.rank), envelope.tag);
    }
    uint64_t comm = ompi_communicator_at(&cm->contexts, envelope.context);
    if (!comm) {
        ompi_list_stray(&cm->contexts, envelope.context, &message, MQS_UNEXPECTED);
        return true;
    }
    int32_t source = found->has_data ? (int32_t)found->data : envelope.source;
    if (source >= 0 ? !cm_set_peer(cm, comm, source, &message)
                    : !cm_set_peer_at(cm, comm, found->address, &message))
        return false;
    ompi_list_operation(&cm->contexts, comm, &message, MQS_UNEXPECTED, found->order);
    return true;
}

static void take_operation(const struct joining *joining, const struct ofi_operation *found)
{
    struct cm *cm = joining->cm;
    uint64_t faults = cm->ompi.reader->faults;
    int queue = found->queue;
    bool is_sound;
    if (queue == MQS_UNEXPECTED) {
        is_sound = list_message(cm, found);
    } else if (queue == MQS_SENDS) {
        is_sound = take_send(joining, found);
    } else if (cm_envelope_in(cm, found->tag).protocol & CM_ACKNOWLEDGEMENT) {
        queue = MQS_SENDS;
        is_sound = take_acknowledgement(joining, found);
    } else {
        is_sound = take_receive(joining, found);
    }
    if (!is_sound || cm->ompi.reader->faults != faults)
        cm_mark(cm, queue, CM_TORN);
}

void cm_list_operations(struct cm *cm)
{
    struct joining joining = {cm, cm->request_count};
    if (cm->request_count)
        qsort(cm->requests, cm->request_count, sizeof *cm->requests, by_mtl);
    /* The sends come first, so an acknowledgement finds what its send has given. */
    for (size_t i = 0; i < cm->ofi.operation_count && !mq_exhausted(cm->ompi.reader); i++)
        take_operation(&joining, &cm->ofi.operations[i]);
    for (size_t i = 0; i < cm->request_count; i++) {
        struct cm_request *request = &cm->requests[i];
        bool was_sought = request->queue == MQS_SENDS ? cm->ofi.has_sends : cm->ofi.has_receives;
        /* It may have been matched, or be about to be posted. */
        if (was_sought && !request->is_posted && request->operation.state == MQ_STATE_PENDING)
            request->operation.state = MQ_UNKNOWN;
        ompi_list_operation(&cm->contexts, request->comm, &request->operation, request->queue,
                            request->order);
    }
}
