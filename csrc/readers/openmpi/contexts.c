#include "contexts.h"
#include "containers.h"
#include <stdlib.h>

bool ompi_runs_on(struct ompi *ompi, struct mq_provider *provider, const char *pml)
{
    enum { COMPONENT_NAME = 84, FINALIZED = 5 };
    struct mq_reader *reader = &provider->reader;
    *ompi = (struct ompi){.provider = provider, .reader = reader};
    uint64_t component = ompi_selected_pml(reader);
    if (strcmp(mq_read_text(reader, component + COMPONENT_NAME, ompi->pml, sizeof ompi->pml), pml) != 0)
        return false;
    ompi->world = mq_symbol(reader, "ompi_mpi_comm_world");
    ompi->state = mq_read_int(reader, mq_symbol(reader, "ompi_mpi_state"));
    mq_read_text(reader, mq_symbol(reader, "ompi_version_string"), ompi->version, sizeof ompi->version);
    ompi->major = (int)strtol(ompi->version, NULL, 10);
    return ompi->state >= OMPI_RUNNING && ompi->state < FINALIZED && !ompi_find_layout(ompi);
}

const char *ompi_open_contexts(const struct ompi *ompi, struct ompi_contexts *contexts)
{
    uint64_t table = mq_symbol(ompi->reader, "ompi_mpi_communicators");
    int32_t count = ompi_array_size(ompi, table);
    if (count <= 0 || count > 4 * MQSX_MAX_COMMUNICATORS)
        return "Open MPI's table of communicators is corrupt";
    *contexts =
        (struct ompi_contexts){ompi, table, count, calloc((size_t)count, sizeof *contexts->listed), false};
    return contexts->listed ? NULL : "out of memory";
}

void ompi_close_contexts(struct ompi_contexts *contexts)
{
    free(contexts->listed);
    *contexts = (struct ompi_contexts){0};
}

uint64_t ompi_communicator_at(const struct ompi_contexts *contexts, int64_t context)
{
    enum { NULL_COMMUNICATOR = 2 };
    const struct ompi *ompi = contexts->ompi;
    if (context >= contexts->count || context == NULL_COMMUNICATOR)
        return 0;
    /* While ranks agree on a context id, its slot holds 1 or the parent. */
    uint64_t comm = ompi_array_item(ompi, contexts->table, context);
    bool is_made = comm > 1 && ompi_is(ompi, comm, CLASS_COMMUNICATOR);
    return is_made && ompi_int(ompi, comm, ompi->comm.index) == context ? comm : 0;
}

/* Returns its number among the provider's communicators, or 0 at the limit. */
static uint32_t list_context(struct mq_provider *provider, int64_t context)
{
    size_t first = provider->facts.count, number = provider->communicator_count;
    mq_put_number(&provider->facts, MQ_FIELD(communicator, context_id), context);
    return mq_add_communicator(provider, first) ? (uint32_t)number : 0;
}

void ompi_list_operation(struct ompi_contexts *contexts, uint64_t comm, const struct mq_operation *operation,
                         int queue, int64_t order)
{
    const struct ompi *ompi = contexts->ompi;
    int32_t context = ompi_int(ompi, comm, ompi->comm.index);
    if (context < 0 || context >= contexts->count)
        return;
    if (!contexts->listed[context])
        contexts->listed[context] = list_context(ompi->provider, context);
    if (contexts->listed[context])
        mq_add_operation(ompi->provider, operation, contexts->listed[context], queue, order);
}

/* One such operation is enough for the merge to say that the list of communicators is incomplete. */
void ompi_list_stray(struct ompi_contexts *contexts, int64_t context, const struct mq_operation *operation,
                     int queue)
{
    struct mq_provider *provider = contexts->ompi->provider;
    uint32_t number = contexts->has_stray ? 0 : list_context(provider, context);
    contexts->has_stray = true;
    if (number)
        mq_add_operation(provider, operation, number, queue, 0);
}
