#include "communicators.h"
#include "pools.h"
#include <stdio.h>
#include <stdlib.h>

enum { INTRACOMMUNICATOR, INTERCOMMUNICATOR };
enum { NEXT_FREE = 8 };

#define DAMAGED "a communicator is not as expected: its memory is corrupt or missing; look again"

static int32_t read_context(const struct mpich *mpich, uint64_t object, int offset)
{
    return (int32_t)mq_read_unsigned(mpich->reader, object + (uint64_t)offset, mpich->comm.context_size);
}

static void add_communicator(const struct mpich *mpich, struct mpich_snapshot *snapshot, uint64_t object)
{
    const struct mpich_comm_layout *layout = &mpich->comm;
    uint64_t faults = mpich->reader->faults;
    struct mpich_communicator comm = {
        .object = object,
        .send_context = read_context(mpich, object, layout->send_context),
        .receive_context = read_context(mpich, object, layout->receive_context),
        .rank = mpich_int(mpich, object, layout->rank),
        .size = mpich_int(mpich, object, layout->local_size),
        .is_inter = mpich_int(mpich, object, layout->kind) == INTERCOMMUNICATOR,
    };
    if (mpich->reader->faults != faults) {
        snapshot->missing_communicators = DAMAGED;
        return;
    }
    /* One that is still being made has no context or no size yet, and so no messages. */
    if (comm.size < 1 || comm.size > MQSX_MAX_RANKS || comm.rank < 0 || comm.rank >= comm.size ||
        comm.send_context < 0 || comm.receive_context < 0 || (comm.receive_context & MPICH_COLLECTIVE_BIT))
        return;
    bool is_predefined = object == mpich->world || object == mpich->world + (uint64_t)mpich->comm_size;
    if (!is_predefined && comm.receive_context == 0)
        return;
    comm.is_inner = (comm.receive_context & MPICH_INNER_BITS) != 0;
    comm.local = mpich_communicator_map(mpich, object, comm.is_inter, false);
    comm.peers = comm.is_inter ? mpich_communicator_map(mpich, object, true, true) : comm.local;

    struct mpich_communicator *all =
        mq_grow(snapshot->communicators, snapshot->communicator_count, &snapshot->communicator_capacity,
                sizeof *all, MQSX_MAX_COMMUNICATORS);
    if (!all) {
        snapshot->missing_communicators =
            "there are more communicators than the limit of 100,000, or than memory allows";
        return;
    }
    snapshot->communicators = all;
    all[snapshot->communicator_count++] = comm;
}

static bool was_used(const struct mpich *mpich, uint64_t object)
{
    return mpich_int(mpich, object, mpich->comm.local_size) != 0;
}

/* A free communicator may still count references, so the free list decides. Those never used come last in it.
 */
static void read_pool(const struct mpich *mpich, struct mpich_snapshot *snapshot,
                      const struct mpich_pool *pool)
{
    int64_t capacity = mpich_pool_capacity(pool);
    bool *is_free = calloc((size_t)capacity + 1, sizeof *is_free);
    uint64_t faults = mpich->reader->faults;
    if (!is_free) {
        snapshot->missing_communicators = "out of memory";
        return;
    }
    for (uint64_t object = pool->first_free; object && was_used(mpich, object);
         object = mpich_word(mpich, object, NEXT_FREE)) {
        int64_t number = mpich_number_in_pool(pool, mpich_handle(mpich, object));
        if (number >= capacity || is_free[number]) {
            snapshot->missing_communicators = DAMAGED;
            break;
        }
        is_free[number] = true;
    }
    int64_t found = 0;
    for (int64_t number = 0; number < capacity && found != pool->in_use; number++) {
        uint64_t object = mpich_pool_object(mpich, pool, number);
        if (is_free[number])
            continue;
        if (!was_used(mpich, object))
            break;
        found++;
        if (MPICH_KIND(mpich_handle(mpich, object)) == MPICH_COMM)
            add_communicator(mpich, snapshot, object);
        else
            snapshot->missing_communicators = DAMAGED;
    }
    if (mpich->reader->faults != faults || (mpich->series >= MPICH_4_0 && found != pool->in_use))
        snapshot->missing_communicators = DAMAGED;
    free(is_free);
}

static int by_context(const void *left, const void *right)
{
    const struct mpich_communicator *a = left, *b = right;
    return (a->receive_context > b->receive_context) - (a->receive_context < b->receive_context);
}

static int by_object(const void *left, const void *right)
{
    uint64_t a = (*(struct mpich_communicator *const *)left)->object;
    uint64_t b = (*(struct mpich_communicator *const *)right)->object;
    return (a > b) - (a < b);
}

struct mpich_communicator *mpich_communicator_at(const struct mpich_snapshot *snapshot, uint64_t object)
{
    struct mpich_communicator wanted = {.object = object}, *key = &wanted, **found = NULL;
    if (object && snapshot->by_object)
        found =
            (struct mpich_communicator **)bsearch((const void *)&key, (const void *)snapshot->by_object,
                                                  snapshot->communicator_count, sizeof(void *), by_object);
    return found ? *found : NULL;
}

struct mpich_communicator *mpich_communicator_receiving(const struct mpich_snapshot *snapshot,
                                                        int32_t context)
{
    struct mpich_communicator key = {.receive_context = context & ~MPICH_COLLECTIVE_BIT};
    if (!snapshot->communicator_count)
        return NULL;
    return bsearch(&key, snapshot->communicators, snapshot->communicator_count, sizeof key, by_context);
}

static bool has_foreign_peers(const struct mpich *mpich, const struct mpich_map *map)
{
    if (map->kind == MPICH_MAP_STRIDED)
        return mpich_world_rank(mpich, map, 0) == MPICH_FOREIGN ||
               mpich_world_rank(mpich, map, map->size - 1) == MPICH_FOREIGN;
    for (int32_t rank = 0; rank < map->size; rank++) {
        int32_t world_rank = mpich_world_rank(mpich, map, rank);
        if (world_rank < 0)
            return world_rank == MPICH_FOREIGN;
    }
    return false;
}

void mpich_read_communicators(struct mpich *mpich, struct mpich_snapshot *snapshot)
{
    add_communicator(mpich, snapshot, mpich->world);
    add_communicator(mpich, snapshot, mpich->world + (uint64_t)mpich->comm_size);
    struct mpich_pool pool;
    if (mpich_load_pool(mpich, mpich->comm_pool, MPICH_COMM, &pool))
        read_pool(mpich, snapshot, &pool);
    else
        snapshot->missing_communicators = DAMAGED;

    size_t count = snapshot->communicator_count;
    snapshot->by_object = (struct mpich_communicator **)calloc(count + 1, sizeof(void *));
    if (!count || !snapshot->by_object) {
        snapshot->communicator_count = 0;
        snapshot->missing_communicators = DAMAGED;
        return;
    }
    qsort(snapshot->communicators, count, sizeof *snapshot->communicators, by_context);
    for (size_t i = 0; i < count; i++) {
        struct mpich_communicator *comm = snapshot->by_object[i] = &snapshot->communicators[i];
        comm->owner = mpich_communicator_receiving(snapshot, comm->receive_context & ~MPICH_INNER_BITS);
        if (!comm->is_inner)
            comm->owner = comm;
        if (!comm->is_inner && !snapshot->has_foreign_peers)
            snapshot->has_foreign_peers = has_foreign_peers(mpich, &comm->peers);
    }
    qsort((void *)snapshot->by_object, count, sizeof(void *), by_object);
}

char *mpich_communicator_name(const struct mpich *mpich, const struct mpich_communicator *comm,
                              char name[MPICH_NAME_SIZE])
{
    *name = '\0';
    if (comm->object)
        mq_read_text(mpich->reader, comm->object + (uint64_t)mpich->comm.name, name, MPICH_NAME_SIZE);
    return name;
}

void mpich_put_communicator(const struct mpich *mpich, const struct mpich_communicator *comm)
{
    struct mq_facts *facts = &mpich->provider->facts;
    char text[MPICH_NAME_SIZE];
    mq_put_text(facts, MQ_FIELD(communicator, name), mpich_communicator_name(mpich, comm, text));
    mq_put_number(facts, MQ_FIELD(communicator, id), comm->receive_context >> 4);
    mq_put_number(facts, MQ_FIELD(communicator, context_id), comm->receive_context);
    if (!comm->object)
        return;
    /* Each side of an intercommunicator receives on the context that the other sends on. */
    bool is_ordered = comm->send_context <= comm->receive_context;
    int32_t low = is_ordered ? comm->send_context : comm->receive_context;
    int32_t high = is_ordered ? comm->receive_context : comm->send_context;
    (void)snprintf(text, sizeof text, comm->is_inter ? "%d/%d" : "%d", low, high);
    mq_put_text(facts, MQ_FIELD(communicator, context), text);
    mq_put_unsigned(facts, MQ_FIELD(communicator, handle), mpich_handle(mpich, comm->object));
    mq_put_number(facts, MQ_FIELD(communicator, rank), comm->rank);
    mq_put_number(facts, MQ_FIELD(communicator, size), comm->size);
    mpich_put_group(mpich, MQ_FIELD(communicator, group), &comm->local);
    if (comm->is_inter) {
        mq_put_flag(facts, MQ_FIELD(communicator, inter), true);
        mpich_put_group(mpich, MQ_FIELD(communicator, remote_group), &comm->peers);
    }
}
