#include "communicators.h"
#include "containers.h"
#include "groups.h"
#include "han.h"
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define MAX_NEIGHBOURS 100000

static void put_ints(const struct ompi *ompi, mq_list_field field, uint64_t array, int64_t first, int64_t end)
{
    struct mq_facts *facts = &ompi->provider->facts;
    size_t start = facts->count;
    uint64_t faults = ompi->reader->faults;
    if (first < 0 || end < first || end - first > MAX_NEIGHBOURS)
        return;
    mq_put_list(facts, field);
    for (int64_t i = first; i < end && ompi->reader->faults == faults; i++)
        mq_put_item_number(facts, mq_read_int(ompi->reader, array + 4 * (uint64_t)i));
    mq_put_end(facts);
    if (ompi->reader->faults != faults)
        facts->count = start;
}

static void put_topology(const struct ompi *ompi, uint64_t comm)
{
    struct mq_facts *facts = &ompi->provider->facts;
    int word = ompi->reader->word;
    uint64_t module = ompi_word(ompi, comm, ompi->comm.topology);
    if (!ompi_is_a(ompi, module, CLASS_TOPOLOGY))
        return;
    uint64_t shape = ompi_word(ompi, module, ompi->classes[CLASS_TOPOLOGY].size - word);
    uint64_t body = shape + (uint64_t)ompi->classes[CLASS_OBJECT].size;
    bool cart = ompi_is(ompi, shape, CLASS_CART), graph = ompi_is(ompi, shape, CLASS_GRAPH);
    if (!cart && !graph && !ompi_is(ompi, shape, CLASS_DIST_GRAPH))
        return;
    mq_put_object(facts, MQ_FIELD(communicator, topology));
    mq_put_choice(facts, MQ_FIELD(topology, kind),
                  cart    ? MQ_TOPOLOGY_CARTESIAN
                  : graph ? MQ_TOPOLOGY_GRAPH
                          : MQ_TOPOLOGY_DISTRIBUTED_GRAPH);
    if (cart) { /* A count, then dimensions, periods and coordinates. */
        int32_t count = ompi_int(ompi, body, 0);
        put_ints(ompi, MQ_FIELD(topology, dimensions), ompi_word(ompi, body, word), 0, count);
        put_ints(ompi, MQ_FIELD(topology, periods), ompi_word(ompi, body, 2 * word), 0, count);
        put_ints(ompi, MQ_FIELD(topology, coordinates), ompi_word(ompi, body, 3 * word), 0, count);
    } else if (graph) { /* A count, then the index and the edges as MPI_Graph_create takes them. */
        int32_t rank = ompi_int(ompi, comm, ompi->comm.rank);
        uint64_t index = ompi_word(ompi, body, word) + 4 * (uint64_t)rank;
        if (rank >= 0 && rank < ompi_int(ompi, body, 0))
            put_ints(ompi, MQ_FIELD(topology, neighbours), ompi_word(ompi, body, 2 * word),
                     rank ? ompi_int(ompi, index, -4) : 0, ompi_int(ompi, index, 0));
    } else { /* Sources and destinations, each followed by its weights, then the two counts. */
        put_ints(ompi, MQ_FIELD(topology, sources), ompi_word(ompi, body, 0), 0,
                 ompi_int(ompi, body, 4 * word));
        put_ints(ompi, MQ_FIELD(topology, destinations), ompi_word(ompi, body, 2 * word), 0,
                 ompi_int(ompi, body, 4 * word + 4));
    }
    mq_put_end(facts);
}

char *ompi_communicator_name(const struct ompi *ompi, uint64_t comm, char name[OMPI_NAME_SIZE + 1])
{
    uint64_t text = ompi->comm.name_is_pointer ? ompi_word(ompi, comm, ompi->comm.name)
                                               : comm + (uint64_t)ompi->comm.name;
    name[0] = '\0';
    return text ? mq_read_text(ompi->reader, text, name, OMPI_NAME_SIZE + 1) : name;
}

static void put_shared_group(const struct ompi *ompi, uint64_t group, struct ompi_shared_group *shared)
{
    struct mq_facts *facts = &ompi->provider->facts;
    size_t first = facts->count;
    if (shared && shared->group == group) {
        mq_put_again(facts, shared->facts);
        return;
    }
    ompi_put_group(ompi, MQ_FIELD(communicator, group), group);
    if (shared)
        *shared = (struct ompi_shared_group){group, {first, facts->count}};
}

/* An intercommunicator's collectives also run on a duplicate of its local group, which is made just before
 * it. */
static uint64_t intercommunicator_of(const struct ompi *ompi, uint64_t comm, int32_t index, const char *name)
{
    enum { NEARBY = 4 };
    uint64_t all = strstr(name, " DUP FROM ") ? mq_symbol(ompi->reader, "ompi_mpi_communicators") : 0;
    int64_t end = all && index >= 0 ? ompi_array_size(ompi, all) : 0;
    for (int64_t i = (int64_t)index + 1; i < end && i <= (int64_t)index + NEARBY; i++) {
        uint64_t other = ompi_array_item(ompi, all, i);
        if (other && ompi_is(ompi, other, CLASS_COMMUNICATOR) &&
            ompi_word(ompi, other, ompi->comm.local) == comm)
            return other;
    }
    return 0;
}

bool ompi_put_communicator(const struct ompi *ompi, uint64_t comm, struct ompi_shared_group *shared)
{
    struct mq_facts *facts = &ompi->provider->facts;
    char text[OMPI_NAME_SIZE + 1];
    uint64_t group = ompi_word(ompi, comm, ompi->comm.group);
    int32_t index = ompi_int(ompi, comm, ompi->comm.index);
    mq_put_text(facts, MQ_FIELD(communicator, name), ompi_communicator_name(ompi, comm, text));
    uint64_t owner = ompi_han_owner(ompi, comm, text);
    owner = owner ? owner : intercommunicator_of(ompi, comm, index, text);
    if (owner)
        mq_put_unsigned(facts, MQ_FIELD(communicator, owner), owner);
    int32_t rank = ompi_int(ompi, comm, ompi->comm.rank), size = ompi_group_size(ompi, group);
    bool member = rank >= 0 && rank < size;
    if (member) {
        mq_put_number(facts, MQ_FIELD(communicator, rank), rank);
        mq_put_number(facts, MQ_FIELD(communicator, size), size);
    }
    mq_put_number(facts, MQ_FIELD(communicator, id), index);
    mq_put_unsigned(facts, MQ_FIELD(communicator, handle), comm);
    /* All members agreed on the context id. From version 5 the index may differ among them. */
    if (ompi->major >= 5)
        (void)snprintf(text, sizeof text, "%" PRIx64 ".%" PRIx64,
                       ompi_unsigned(ompi, comm, ompi->comm.context, 8),
                       ompi_unsigned(ompi, comm, ompi->comm.context + 8, 8));
    else
        (void)snprintf(text, sizeof text, "%" PRIx32, (uint32_t)index);
    mq_put_text(facts, MQ_FIELD(communicator, context), text);
    put_shared_group(ompi, group, shared);
    if (ompi_int(ompi, comm, ompi->comm.flags) & OMPI_COMM_INTER) {
        mq_put_flag(facts, MQ_FIELD(communicator, inter), true);
        ompi_put_group(ompi, MQ_FIELD(communicator, remote_group),
                       ompi_word(ompi, comm, ompi->comm.remote_group));
    }
    put_topology(ompi, comm);
    return member;
}

bool ompi_read_peer(const struct ompi *ompi, uint64_t comm, int32_t rank, int32_t *peer, int32_t *world_peer)
{
    if (rank == OMPI_ANY) {
        *peer = *world_peer = MQ_ANY;
        return true;
    }
    int32_t world = ompi_world_rank(ompi, ompi_word(ompi, comm, ompi->comm.remote_group), rank);
    if (world != OMPI_UNREADABLE)
        *peer = rank;
    if (world >= 0)
        *world_peer = world;
    return world != OMPI_UNREADABLE;
}
