#include "requests.h"
#include "communicators.h"
#include <limits.h>

enum { REQUEST_PML = 0, COMPLETED = 1, FIRST_COLLECTIVE_TAG = -10 };

static const char *collective_of(const struct ompi *ompi, int32_t tag)
{
    static const char *const names[] = {
        "MPI_Allgather",      "MPI_Allgatherv",
        "MPI_Allreduce",      "MPI_Alltoall",
        "MPI_Alltoallv",      "MPI_Alltoallw",
        "MPI_Barrier",        "MPI_Bcast",
        "MPI_Exscan",         "MPI_Gather",
        "MPI_Gatherv",        "MPI_Reduce",
        "MPI_Reduce_scatter", "MPI_Reduce_scatter_block",
        "MPI_Scan",           "MPI_Scatter",
        "MPI_Scatterv",
    };
    enum { COUNT = sizeof names / sizeof *names, ADDED_IN_4 = 13, NEIGHBOUR_TAGS = 1025 };
    const int32_t first_neighbour_tag = -(INT_MAX / 2);
    int64_t index = (int64_t)FIRST_COLLECTIVE_TAG - tag;
    if (ompi->major < 4 && index >= ADDED_IN_4)
        index++;
    if (index >= 0 && index < COUNT)
        return names[index];
    /* Before version 5, its tags lie among those that non-blocking collectives count through. */
    if (ompi->major >= 5 && tag >= -9 && tag <= -7)
        return "communicator creation";
    if (tag <= first_neighbour_tag)
        return tag > first_neighbour_tag - NEIGHBOUR_TAGS ? "neighbourhood collective" : NULL;
    /* The later versions keep some tags here for fault tolerance, UCC and MPI_Dist_graph_create. */
    int reserved = ompi->major >= 6 ? 7 : ompi->major == 5 ? 6 : 0;
    return index >= COUNT + reserved ? "non-blocking collective" : NULL;
}

void ompi_set_tag(const struct ompi *ompi, int32_t tag, struct mq_operation *operation)
{
    operation->tag = tag == OMPI_ANY ? MQ_ANY : tag;
    if (tag >= OMPI_ANY)
        return;
    if (tag <= MQ_ANY) /* No MPI uses these two, so the memory is corrupt. */
        operation->tag = MQ_UNKNOWN_SMALL;
    operation->internal = true;
    operation->collective = mq_name(ompi->provider, collective_of(ompi, tag));
}

int64_t ompi_read_datatype(const struct ompi *ompi, uint64_t datatype, struct mq_operation *operation)
{
    char name[OMPI_NAME_SIZE + 1] = "";
    /* The predefined ones are initialised statically, with the base class. */
    if (!ompi_is_a(ompi, datatype, CLASS_BASE_DATATYPE) || ompi_references(ompi, datatype) <= 0)
        return -1;
    int64_t size = (int64_t)ompi_word(ompi, datatype, ompi->datatype.size);
    if (size < 0)
        return -1;
    uint64_t text = ompi->datatype.name_is_pointer ? ompi_word(ompi, datatype, ompi->datatype.name)
                                                   : datatype + (uint64_t)ompi->datatype.name;
    if (text)
        mq_read_text(ompi->reader, text, name, sizeof name);
    operation->datatype = mq_name(ompi->provider, *name ? name : "derived");
    operation->datatype_size = (uint64_t)size;
    return size;
}

bool ompi_load_request(const struct ompi *ompi, uint64_t address, struct ompi_request *request)
{
    uint64_t faults = ompi->reader->faults;
    *request =
        (struct ompi_request){.address = address, .state = ompi_int(ompi, address, ompi->request.state)};
    if (!ompi_is_a(ompi, address, CLASS_OB1_RECEIVE) && !ompi_is_a(ompi, address, CLASS_OB1_SEND))
        return false;
    if (request->state == OMPI_INVALID)
        return ompi->reader->faults == faults;
    /* Not a flag: past 0 and 1 it points to the object on which a caller waits. */
    uint64_t completion = ompi_word(ompi, address, ompi->request.complete);
    request->complete = completion == COMPLETED;
    request->has_waiter = completion > COMPLETED;
    request->persistent = ompi_unsigned(ompi, address, ompi->request.persistent, 1);
    request->delivered = ompi_int(ompi, address, ompi->pml_request.complete);
    request->freed = ompi_int(ompi, address, ompi->pml_request.freed);
    request->kind = ompi_int(ompi, address, ompi->pml_request.kind);
    request->comm = ompi_word(ompi, address, ompi->pml_request.comm);
    request->peer = ompi_int(ompi, address, ompi->pml_request.peer);
    request->tag = ompi_int(ompi, address, ompi->pml_request.tag);
    request->sequence = ompi_unsigned(ompi, address, ompi->pml_request.sequence, 8);
    request->matched = request->kind != OMPI_SEND && request->state == OMPI_ACTIVE &&
                       ompi_int(ompi, address, ompi->request.status + ompi->status.tag) != OMPI_ANY;
    return ompi->reader->faults == faults && request->state > OMPI_INVALID &&
           request->state <= OMPI_CANCELLED && ompi_int(ompi, address, ompi->request.kind) == REQUEST_PML &&
           request->kind >= OMPI_SEND && request->kind <= OMPI_MPROBE &&
           ompi_is(ompi, request->comm, CLASS_COMMUNICATOR);
}

static uint8_t state_of(const struct ompi *ompi, const struct ompi_request *request)
{
    if (request->state == OMPI_INACTIVE)
        return MQ_STATE_INACTIVE;
    if (ompi_int(ompi, request->address, ompi->request.status + ompi->status.cancelled))
        return MQ_STATE_CANCELLED;
    if (request->kind != OMPI_SEND)
        return request->complete ? MQ_STATE_COMPLETE : request->matched ? MQ_STATE_MATCHED : MQ_STATE_PENDING;
    if (request->delivered && request->complete)
        return MQ_STATE_COMPLETE;
    /* The receiver's acknowledgement leaves its request here, and a restart does not clear it. */
    bool acknowledged = ompi->ob1_send.receiver && !request->persistent &&
                        ompi_unsigned(ompi, request->address, ompi->ob1_send.receiver, 8);
    return acknowledged ? MQ_STATE_MATCHED : MQ_STATE_PENDING;
}

static void read_send(const struct ompi *ompi, const struct ompi_request *request,
                      struct mq_operation *operation)
{
    static const uint8_t modes[] = {MQ_MODE_SYNCHRONOUS, MQ_MODE_STANDARD, MQ_MODE_BUFFERED, MQ_MODE_READY,
                                    MQ_MODE_STANDARD};
    uint32_t mode = (uint32_t)ompi_int(ompi, request->address, ompi->pml_request.mode);
    if (mode < sizeof modes / sizeof *modes)
        operation->mode = modes[mode];
    if (request->state != OMPI_ACTIVE)
        return;
    operation->sequence = (uint16_t)request->sequence;
    if (ompi->ob1_send.delivered && !request->delivered)
        operation->transferred = ompi_word(ompi, request->address, ompi->ob1_send.delivered);
}

static bool read_receive(const struct ompi *ompi, const struct ompi_request *request,
                         struct mq_operation *operation)
{
    uint64_t status = request->address + (uint64_t)ompi->request.status;
    if (request->state == OMPI_ACTIVE)
        operation->sequence = (uint32_t)request->sequence;
    if (!request->matched)
        return true;
    int32_t source = ompi_int(ompi, status, ompi->status.source);
    if (source == OMPI_ANY ||
        !ompi_read_peer(ompi, request->comm, source, &operation->actual_peer, &operation->actual_world_peer))
        return false;
    operation->actual_tag = ompi_int(ompi, status, ompi->status.tag);
    /* Until the end the status has no length; the first member after the base request has. */
    operation->actual_bytes = request->complete
                                  ? ompi_word(ompi, status, ompi->status.bytes)
                                  : ompi_word(ompi, request->address, ompi->classes[CLASS_PML_REQUEST].size);
    if (ompi->ob1_receive.received && !request->complete)
        operation->transferred = ompi_word(ompi, request->address, ompi->ob1_receive.received);
    return true;
}

static bool read_data(const struct ompi *ompi, const struct ompi_request *request,
                      struct mq_operation *operation)
{
    int64_t count = (int64_t)ompi_word(ompi, request->address, ompi->pml_request.count), bytes = 0;
    /* An empty send does not keep its datatype alive. */
    int64_t size =
        ompi_read_datatype(ompi, ompi_word(ompi, request->address, ompi->pml_request.datatype), operation);
    if (count < 0 || (count && (size < 0 || __builtin_mul_overflow(count, size, &bytes))))
        return false;
    operation->count = (uint64_t)count;
    operation->bytes = (uint64_t)bytes;
    operation->buffer = ompi_word(ompi, request->address, ompi->pml_request.buffer);
    return true;
}

bool ompi_read_request(const struct ompi *ompi, const struct ompi_request *request,
                       struct mq_operation *operation)
{
    bool sane = ompi_read_peer(ompi, request->comm, request->peer, &operation->peer, &operation->world_peer);
    ompi_set_tag(ompi, request->tag, operation);
    operation->request = request->address;
    if (request->kind >= OMPI_IPROBE)
        operation->probe = true;
    else
        sane &= read_data(ompi, request, operation);
    operation->persistent = request->persistent;
    if (!sane || (request->kind != OMPI_SEND && !read_receive(ompi, request, operation)))
        return false;
    operation->state = state_of(ompi, request);
    if (request->has_waiter || request->complete || request->freed || request->state != OMPI_ACTIVE)
        operation->waited_on = request->has_waiter;
    if (request->kind == OMPI_SEND)
        read_send(ompi, request, operation);
    return true;
}
