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
    /* Version 5 keeps six tags here for fault tolerance and UCC. */
    return index >= COUNT + (ompi->major >= 5 ? 6 : 0) ? "non-blocking collective" : NULL;
}

void ompi_put_tag(const struct ompi *ompi, int32_t tag)
{
    struct mq_facts *facts = &ompi->provider->facts;
    if (tag == OMPI_ANY)
        mq_put_text(facts, "tag", "any");
    else
        mq_put_number(facts, "tag", tag);
    if (tag >= OMPI_ANY)
        return;
    mq_put_flag(facts, "internal", true);
    const char *collective = collective_of(ompi, tag);
    if (collective)
        mq_put_text(facts, "collective", collective);
}

int64_t ompi_put_datatype(const struct ompi *ompi, uint64_t datatype)
{
    char name[OMPI_NAME_SIZE + 1];
    /* The predefined ones are initialised statically, with the base class. */
    if (!ompi_is_a(ompi, datatype, CLASS_BASE_DATATYPE) || ompi_references(ompi, datatype) <= 0)
        return -1;
    int64_t size = (int64_t)ompi_word(ompi, datatype, ompi->datatype.size);
    if (size < 0)
        return -1;
    mq_read_text(ompi->reader, datatype + (uint64_t)ompi->datatype.name, name, sizeof name);
    mq_put_text(&ompi->provider->facts, "datatype", *name ? name : "derived");
    mq_put_number(&ompi->provider->facts, "datatype_size", size);
    return size;
}

bool ompi_load_request(const struct ompi *ompi, uint64_t address, struct ompi_request *request)
{
    uint64_t faults = ompi->reader->faults;
    *request =
        (struct ompi_request){.address = address, .state = ompi_int(ompi, address, ompi->request.state)};
    if (!ompi_is(ompi, address, CLASS_OB1_RECEIVE) && !ompi_is(ompi, address, CLASS_OB1_SEND))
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

static const char *state_of(const struct ompi *ompi, const struct ompi_request *request)
{
    if (request->state == OMPI_INACTIVE)
        return "inactive";
    if (ompi_int(ompi, request->address, ompi->request.status + ompi->status.cancelled))
        return "cancelled";
    if (request->kind != OMPI_SEND)
        return request->complete ? "complete" : request->matched ? "matched" : "pending";
    if (request->delivered && request->complete)
        return "complete";
    /* The receiver's acknowledgement leaves its request here, and a restart does not clear it. */
    bool acknowledged = ompi->ob1_send.receiver && !request->persistent &&
                        ompi_unsigned(ompi, request->address, ompi->ob1_send.receiver, 8);
    return acknowledged ? "matched" : "pending";
}

static void put_send(const struct ompi *ompi, const struct ompi_request *request)
{
    static const char *const modes[] = {"synchronous", "standard", "buffered", "ready", "standard"};
    struct mq_facts *facts = &ompi->provider->facts;
    uint32_t mode = (uint32_t)ompi_int(ompi, request->address, ompi->pml_request.mode);
    if (mode < sizeof modes / sizeof *modes)
        mq_put_text(facts, "mode", modes[mode]);
    if (request->state != OMPI_ACTIVE)
        return;
    mq_put_number(facts, "sequence", (uint16_t)request->sequence);
    if (ompi->ob1_send.delivered && !request->delivered)
        mq_put_unsigned(facts, "transferred", ompi_word(ompi, request->address, ompi->ob1_send.delivered));
}

static bool put_receive(const struct ompi *ompi, const struct ompi_request *request)
{
    struct mq_facts *facts = &ompi->provider->facts;
    uint64_t status = request->address + (uint64_t)ompi->request.status;
    if (request->state == OMPI_ACTIVE)
        mq_put_number(facts, "sequence", (uint32_t)request->sequence);
    if (!request->matched)
        return true;
    int32_t source = ompi_int(ompi, status, ompi->status.source);
    if (source == OMPI_ANY || !ompi_put_peer(ompi, request->comm, source, "actual_peer", "actual_world_peer"))
        return false;
    mq_put_number(facts, "actual_tag", ompi_int(ompi, status, ompi->status.tag));
    /* Until the end the status has no length; the first member after the base request has. */
    mq_put_unsigned(facts, "actual_bytes",
                    request->complete
                        ? ompi_word(ompi, status, ompi->status.bytes)
                        : ompi_word(ompi, request->address, ompi->classes[CLASS_PML_REQUEST].size));
    if (ompi->ob1_receive.received && !request->complete)
        mq_put_unsigned(facts, "transferred", ompi_word(ompi, request->address, ompi->ob1_receive.received));
    return true;
}

static bool put_data(const struct ompi *ompi, const struct ompi_request *request)
{
    struct mq_facts *facts = &ompi->provider->facts;
    int64_t count = (int64_t)ompi_word(ompi, request->address, ompi->pml_request.count), bytes = 0;
    /* An empty send does not keep its datatype alive. */
    int64_t size = ompi_put_datatype(ompi, ompi_word(ompi, request->address, ompi->pml_request.datatype));
    if (count < 0 || (count && (size < 0 || __builtin_mul_overflow(count, size, &bytes))))
        return false;
    mq_put_number(facts, "count", count);
    mq_put_number(facts, "bytes", bytes);
    mq_put_unsigned(facts, "buffer", ompi_word(ompi, request->address, ompi->pml_request.buffer));
    return true;
}

bool ompi_put_request(const struct ompi *ompi, const struct ompi_request *request)
{
    struct mq_facts *facts = &ompi->provider->facts;
    bool sane = ompi_put_peer(ompi, request->comm, request->peer, "peer", "world_peer");
    ompi_put_tag(ompi, request->tag);
    mq_put_unsigned(facts, "request", request->address);
    if (request->kind >= OMPI_IPROBE)
        mq_put_flag(facts, "probe", true);
    else
        sane &= put_data(ompi, request);
    if (request->persistent)
        mq_put_flag(facts, "persistent", true);
    if (!sane || (request->kind != OMPI_SEND && !put_receive(ompi, request)))
        return false;
    mq_put_text(facts, "state", state_of(ompi, request));
    if (request->has_waiter || request->complete || request->freed || request->state != OMPI_ACTIVE)
        mq_put_flag(facts, "waited_on", request->has_waiter);
    if (request->kind == OMPI_SEND)
        put_send(ompi, request);
    return true;
}
