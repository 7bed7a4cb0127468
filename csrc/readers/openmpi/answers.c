/* The subjects that this provider answers. A handle is an address, or with a second argument of 1 a
 * Fortran integer. Its answer has a "handle_state" of "null", "freed" or "invalid", or else the object. */
#include "communicators.h"
#include "containers.h"
#include "groups.h"
#include "process.h"
#include "requests.h"
#include <string.h>

static void put_communicator(const struct ompi *ompi, uint64_t comm)
{
    ompi_put_communicator(ompi, comm, NULL);
}

static void put_datatype(const struct ompi *ompi, uint64_t datatype)
{
    struct mq_operation operation = MQ_BLANK_OPERATION;
    ompi_read_datatype(ompi, datatype, &operation);
    mq_put_operation(ompi->provider, &operation);
}

static void put_group(const struct ompi *ompi, uint64_t group)
{
    mq_put_number(&ompi->provider->facts, MQ_FIELD(handle, size), ompi_group_size(ompi, group));
    ompi_put_group(ompi, MQ_FIELD(handle, group), group);
}

/* Of a request whose own structure is not known. Every PML and collective ends the common part with the
 * communicator, and a PML names its classes for their direction. */
static void put_common_part(const struct ompi *ompi, uint64_t request, const char *kind)
{
    struct mq_facts *facts = &ompi->provider->facts;
    char class[64], name[OMPI_NAME_SIZE + 1];
    uint64_t descriptor = ompi_word(ompi, request, ompi->class_offset);
    uint64_t comm = ompi_word(ompi, request, ompi->classes[CLASS_REQUEST].size - ompi->reader->word);
    bool is_message = strcmp(kind, "point-to-point") == 0;
    if ((is_message || strcmp(kind, "collective") == 0) && ompi_is(ompi, comm, CLASS_COMMUNICATOR))
        mq_put_text(facts, MQ_FIELD(handle, communicator), ompi_communicator_name(ompi, comm, name));
    mq_read_text(ompi->reader, ompi_word(ompi, descriptor, 0), class, sizeof class);
    if (is_message && strstr(class, "_send_request"))
        kind = "send";
    else if (is_message && strstr(class, "_recv_request"))
        kind = "receive";
    mq_put_text(facts, MQ_FIELD(handle, kind), kind);
}

static void put_request(const struct ompi *ompi, uint64_t address)
{
    static const char *const kinds[] = {"point-to-point", "file",  "generalized",  "one-sided",  "collective",
                                        "finished",       "no-op", "communicator", "partitioned"};
    struct mq_facts *facts = &ompi->provider->facts;
    struct ompi_request request;
    struct mq_operation operation = MQ_BLANK_OPERATION;
    char name[OMPI_NAME_SIZE + 1];
    bool detailed = ompi_load_request(ompi, address, &request);
    uint32_t kind = (uint32_t)ompi_int(ompi, address, ompi->request.kind);
    if (request.state == OMPI_INVALID) {
        mq_put_choice(facts, MQ_FIELD(handle, handle_state), MQ_HANDLE_FREED);
    } else if (detailed) {
        mq_put_text(facts, MQ_FIELD(handle, kind), request.kind == OMPI_SEND ? "send" : "receive");
        mq_put_text(facts, MQ_FIELD(handle, communicator), ompi_communicator_name(ompi, request.comm, name));
        ompi_read_request(ompi, &request, &operation);
    } else if (kind < sizeof kinds / sizeof *kinds) {
        put_common_part(ompi, address, kinds[kind]);
        if (request.state == OMPI_INACTIVE)
            operation.state = MQ_STATE_INACTIVE;
        else if (ompi_word(ompi, address, ompi->request.complete) == 1)
            operation.state = MQ_STATE_COMPLETE;
        else
            operation.state = MQ_STATE_PENDING;
    } else {
        mq_put_choice(facts, MQ_FIELD(handle, handle_state), MQ_HANDLE_INVALID);
    }
    mq_put_operation(ompi->provider, &operation);
}

static const struct handle_kind {
    const char *subject, *null, *table;
    enum ompi_class class;
    void (*put)(const struct ompi *ompi, uint64_t object);
} handle_kinds[] = {
    {"MPI_Comm", "ompi_mpi_comm_null", "ompi_comm_f_to_c_table", CLASS_COMMUNICATOR, put_communicator},
    {"MPI_Request", "ompi_request_null", "ompi_request_f_to_c_table", CLASS_REQUEST, put_request},
    {"MPI_Datatype", "ompi_mpi_datatype_null", "ompi_datatype_f_to_c_table", CLASS_BASE_DATATYPE,
     put_datatype},
    {"MPI_Group", "ompi_mpi_group_null", "ompi_group_f_to_c_table", CLASS_GROUP, put_group},
    /* The second argument picks the table of context indices, which the vendor library uses as ids. */
    {"communicator-id", "ompi_mpi_comm_null", "ompi_mpi_communicators", CLASS_COMMUNICATOR, put_communicator},
};

static void put_handle(const struct ompi *ompi, const struct handle_kind *kind, uint64_t value, bool is_index)
{
    struct mq_facts *facts = &ompi->provider->facts;
    uint64_t object =
        is_index ? ompi_array_item(ompi, mq_symbol(ompi->reader, kind->table), (int32_t)value) : value;
    if (object && object == mq_symbol(ompi->reader, kind->null))
        mq_put_choice(facts, MQ_FIELD(handle, handle_state), MQ_HANDLE_NULL);
    else if (!ompi_is_a(ompi, object, kind->class))
        mq_put_choice(facts, MQ_FIELD(handle, handle_state), MQ_HANDLE_INVALID);
    else if (ompi_references(ompi, object) <= 0)
        mq_put_choice(facts, MQ_FIELD(handle, handle_state), MQ_HANDLE_FREED);
    else
        kind->put(ompi, object);
}

bool provider_answer(struct mq_provider *provider, const mqsx_question *question)
{
    const struct ompi *ompi = provider->state;
    if (strcmp(question->subject, "process") == 0) {
        ompi_put_process(ompi);
        return true;
    }
    if (strcmp(question->subject, "install") == 0) {
        ompi_put_install(ompi);
        return true;
    }
    if (strcmp(question->subject, "class-sizes") == 0) {
        ompi_put_class_sizes(ompi);
        return true;
    }
    for (size_t i = 0; ompi->has_layout && i < sizeof handle_kinds / sizeof *handle_kinds; i++)
        if (strcmp(question->subject, handle_kinds[i].subject) == 0) {
            put_handle(ompi, &handle_kinds[i], question->arguments[0], question->arguments[1]);
            return true;
        }
    return false;
}
