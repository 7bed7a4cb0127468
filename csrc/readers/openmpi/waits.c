#include "waits.h"
#include "containers.h"

#define MAX_COMPONENT_SIZE 1024
#define MAX_HANDLES 4096

struct search {
    const struct ompi *ompi;
    struct ompi_awaited *awaited;
};

/* libnbc's request ends with the communicator, a long, a bool, the tag, an int and four pointers. */
static bool note_collective(void *context, uint64_t request)
{
    const struct search *search = context;
    const struct ompi *ompi = search->ompi;
    struct ompi_awaited *awaited = search->awaited;
    int word = ompi->reader->word;
    int comm = ompi->classes[CLASS_NBC_REQUEST].size - 4 * word - ompi_align(12, word) - 2 * word;
    if (!ompi_is(ompi, request, CLASS_NBC_REQUEST) || awaited->count == OMPI_MAX_AWAITED)
        return false;
    bool has_waiter = ompi_word(ompi, request, ompi->request.complete) > 1;
    /* Half of the room is kept for those that are waited for. */
    if (has_waiter || awaited->count < OMPI_MAX_AWAITED / 2) {
        awaited->collectives[awaited->count].request = request;
        awaited->collectives[awaited->count].has_waiter = has_waiter;
        awaited->collectives[awaited->count].comm = ompi_word(ompi, request, comm);
        awaited->collectives[awaited->count++].tag = ompi_int(ompi, request, comm + 2 * word + 4);
    }
    return true;
}

void ompi_find_awaited(const struct ompi *ompi, struct ompi_awaited *awaited)
{
    uint64_t component = mq_symbol(ompi->reader, "mca_coll_libnbc_component");
    awaited->count = 0;
    /* The list of active requests follows the component's pool of them. */
    for (int offset = 0; component && offset < MAX_COMPONENT_SIZE; offset += ompi->reader->word)
        if (ompi_is(ompi, component + (uint64_t)offset, CLASS_POOL)) {
            ompi_walk_list(ompi, component + (uint64_t)(offset + ompi->classes[CLASS_POOL].size),
                           note_collective, &(struct search){ompi, awaited});
            return;
        }
}

bool ompi_is_awaited(const struct ompi_awaited *awaited, uint64_t comm, int32_t tag)
{
    for (size_t i = 0; tag < OMPI_ANY && i < awaited->count; i++)
        if (awaited->collectives[i].comm == comm && awaited->collectives[i].tag == tag &&
            awaited->collectives[i].has_waiter)
            return true;
    return false;
}

uint64_t ompi_part_of(const struct ompi_awaited *awaited, uint64_t comm, int32_t tag)
{
    for (size_t i = 0; tag < OMPI_ANY && i < awaited->count; i++)
        if (awaited->collectives[i].comm == comm && awaited->collectives[i].tag == tag)
            return awaited->collectives[i].request;
    return MQ_UNKNOWN_WIDE;
}

/* The first slot holds the null handle. */
static bool has_handles(const struct ompi *ompi, const char *table)
{
    uint64_t array = mq_symbol(ompi->reader, table);
    int32_t size = ompi_array_size(ompi, array);
    for (int32_t i = 1; i < size; i++)
        if (i == MAX_HANDLES || ompi_array_item(ompi, array, i))
            return true;
    return false;
}

bool ompi_has_hidden_requests(const struct ompi *ompi)
{
    /* A wait marks only the request that wraps the two halves of MPI_Isendrecv. */
    static const char *const classes[] = {"ompi_grequest_t_class", "mca_part_persist_list_t_class",
                                          "ompi_isendrecv_context_t_class",
                                          "ompi_isendrecv_replace_context_t_class"};
    int initialised = 4 * ompi->reader->word; /* Set when a class's first object is made. */
    for (size_t i = 0; i < sizeof classes / sizeof *classes; i++) {
        uint64_t descriptor = mq_symbol(ompi->reader, classes[i]);
        if (descriptor && ompi_int(ompi, descriptor, initialised))
            return true;
    }
    return has_handles(ompi, "ompi_mpi_windows") || has_handles(ompi, "ompi_file_f_to_c_table");
}
