#include "look.h"
#include "ch3.h"
#include "ch4.h"
#include "communicators.h"
#include "netmod_ofi.h"
#include "netmod_ucx.h"
#include "placement.h"
#include "pools.h"
#include "requests.h"
#include <stdlib.h>

static int by_request(const void *left, const void *right)
{
    uint64_t a = ((const struct mpich_entry *)left)->object, b = ((const struct mpich_entry *)right)->object;
    return (a > b) - (a < b);
}

static void note_collective(const struct mpich *mpich, struct mpich_snapshot *snapshot, uint64_t request)
{
    if (mpich_request_is_complete(mpich, request))
        return;
    const struct mpich_communicator *comm =
        mpich_communicator_at(snapshot, mpich_word(mpich, request, mpich->request.comm));
    if (!comm || !comm->owner) {
        snapshot->has_unplaced_collective = true;
        return;
    }
    comm->owner->collective_count++;
    comm->owner->collective_request = mpich_handle(mpich, request);
}

static void read_request(struct mpich *mpich, struct mpich_snapshot *snapshot, uint64_t request)
{
    enum mpich_request_kind kind = mpich_request_kind(mpich, request);
    if (kind == MPICH_UNKNOWN_KIND)
        mpich_mark_all(snapshot, MPICH_DAMAGED);
    snapshot->has_generalized_requests |= kind == MPICH_GENERALIZED;
    snapshot->has_probed_message |= kind == MPICH_PROBED;
    snapshot->has_hidden_requests |= kind == MPICH_GENERALIZED || kind == MPICH_ONE_SIDED ||
                                     kind == MPICH_PARTITIONED || kind == MPICH_ENQUEUED;
    if (kind == MPICH_COLLECTIVE)
        note_collective(mpich, snapshot, request);
    if (kind < MPICH_SEND || kind > MPICH_PERSISTENT_RECEIVE)
        return;

    struct mpich_entry entry = MPICH_BLANK_ENTRY;
    uint64_t faults = mpich->reader->faults;
    entry.queue = kind == MPICH_SEND || kind == MPICH_PERSISTENT_SEND ? MQS_SENDS : MQS_RECEIVES;
    entry.object = entry.operation.object = request;
    entry.comm = mpich_word(mpich, request, mpich->request.comm);
    entry.operation.request = mpich_handle(mpich, request);
    entry.operation.persistent = kind >= MPICH_PERSISTENT_SEND;
    enum mpich_outcome outcome =
        mpich->is_ch3 ? mpich_read_ch3(mpich, snapshot, &entry) : mpich_read_ch4(mpich, snapshot, &entry);
    if (outcome == MPICH_NONSENSE || mpich->reader->faults != faults) {
        mpich_mark(snapshot, entry.queue, MPICH_DAMAGED);
        if (entry.queue != MQS_SENDS) /* An unexpected message is a receive too. */
            mpich_mark(snapshot, entry.queue == MQS_RECEIVES ? MQS_UNEXPECTED : MQS_RECEIVES, MPICH_DAMAGED);
    } else if (outcome == MPICH_LISTED) {
        if (entry.queue == MQS_UNEXPECTED)
            entry.operation.request = entry.operation.object = MQ_UNKNOWN_WIDE;
        mpich_add_entry(snapshot, &entry);
    }
}

/* A block has up to 4,096 requests, of which most were never used. The walk ends before those. */
static void read_pool(struct mpich *mpich, struct mpich_snapshot *snapshot, const struct mpich_pool *pool)
{
    int64_t capacity = mpich_pool_capacity(pool), found = 0;
    uint64_t faults = mpich->reader->faults;
    for (int64_t number = 0; number < capacity && found != pool->in_use; number++) {
        uint64_t request = mpich_pool_object(mpich, pool, number);
        if (!mpich_request_was_used(mpich, request))
            break;
        if (MPICH_KIND(mpich_handle(mpich, request)) != MPICH_REQUEST) {
            mpich_mark_all(snapshot, MPICH_DAMAGED);
            break;
        }
        if (mpich_int(mpich, request, MPICH_REFERENCES) > 0) {
            found++;
            read_request(mpich, snapshot, request);
        }
    }
    if (mpich->reader->faults != faults || (mpich->series >= MPICH_4_0 && found != pool->in_use))
        mpich_mark_all(snapshot, MPICH_DAMAGED);
}

static void read_requests(struct mpich *mpich, struct mpich_snapshot *snapshot)
{
    for (int number = 0; number < MPICH_REQUEST_POOLS; number++) {
        struct mpich_pool pool;
        uint64_t address = mpich_request_pool(mpich, number);
        if (mpich_load_pool(mpich, address, MPICH_REQUEST, &pool) && pool.object_size == mpich->request_size)
            read_pool(mpich, snapshot, &pool);
        else
            mpich_mark_all(snapshot, MPICH_DAMAGED);
    }
    snapshot->request_count = snapshot->entry_count;
    if (snapshot->entry_count)
        qsort(snapshot->entries, snapshot->entry_count, sizeof *snapshot->entries, by_request);
}

static struct mpich_entry *successor(const struct mpich_snapshot *snapshot, const struct mpich_entry *entry)
{
    struct mpich_entry *next = entry->next ? mpich_entry_of(snapshot, entry->next) : NULL;
    return next && next->is_queued && next->queue == entry->queue ? next : NULL;
}

/* The heads of the queues have no symbols, but they are the requests that no other links to.
 * The numbers leave room for the netmod's receives between them. */
static void order_queues(struct mpich_snapshot *snapshot)
{
    struct mpich_entry *entries = snapshot->entries;
    for (size_t i = 0; i < snapshot->request_count; i++) {
        if (!entries[i].is_queued || !entries[i].next)
            continue;
        struct mpich_entry *next = successor(snapshot, &entries[i]);
        if (next && !next->has_predecessor)
            next->has_predecessor = true;
        else
            mpich_mark(snapshot, entries[i].queue, MPICH_DAMAGED);
    }
    int64_t position = 0;
    for (size_t i = 0; i < snapshot->request_count; i++) {
        if (!entries[i].is_queued || entries[i].has_predecessor)
            continue;
        for (struct mpich_entry *entry = &entries[i]; entry && !entry->order;
             entry = successor(snapshot, entry))
            entry->order = ++position << 32;
    }
    for (size_t i = 0; i < snapshot->request_count; i++)
        if (entries[i].is_queued && !entries[i].order) /* It is in a loop. */
            mpich_mark(snapshot, entries[i].queue, MPICH_DAMAGED);
}

/* MPI_Start makes a second request that does the work. The program holds the first, which knows the envelope.
 */
static void join_persistent(const struct mpich *mpich, struct mpich_snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->request_count; i++) {
        struct mpich_entry *entry = &snapshot->entries[i];
        struct mq_operation *operation = &entry->operation;
        if (!operation->persistent)
            continue;
        uint64_t real = mpich_word(mpich, entry->object, mpich->request.real_request);
        struct mpich_entry *worker = real ? mpich_entry_of(snapshot, real) : NULL;
        if (!real)
            operation->state = MQ_STATE_INACTIVE;
        else if (mpich_request_is_complete(mpich, real))
            operation->state = MQ_STATE_COMPLETE;
        if (!worker || worker->operation.persistent || worker->queue != entry->queue)
            continue;
        operation->state = worker->operation.state;
        operation->sequence = worker->operation.sequence;
        operation->transfer = worker->operation.transfer;
        operation->protocol = worker->operation.protocol;
        entry->order = worker->order;
        worker->is_hidden = true;
    }
}

/* In a communicator of one, ch4 keeps a send as a single request. The model has both of its ends. */
static void add_own_messages(const struct mpich *mpich, struct mpich_snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->request_count && !mpich->is_ch3; i++) {
        if (snapshot->entries[i].queue != MQS_SENDS || !snapshot->entries[i].is_queued)
            continue;
        struct mpich_entry message = snapshot->entries[i];
        message.queue = MQS_UNEXPECTED;
        message.operation.request = message.operation.object = message.operation.buffer = MQ_UNKNOWN_WIDE;
        message.operation.count = message.operation.datatype_size = MQ_UNKNOWN_WIDE;
        message.operation.datatype = 0;
        mpich_add_entry(snapshot, &message);
    }
}

void mpich_take_snapshot(struct mpich *mpich)
{
    mpich_release_snapshot(mpich);
    mpich->datatypes.handle = 0;
    struct mpich_snapshot *snapshot = mpich->snapshot = calloc(1, sizeof *snapshot);
    if (!snapshot)
        return;
    mpich_read_communicators(mpich, snapshot);
    read_requests(mpich, snapshot);
    order_queues(snapshot);
    add_own_messages(mpich, snapshot);
    if (mpich_uses_netmod(mpich, snapshot) && !mpich_read_ucx(mpich, snapshot))
        mpich_read_ofi(mpich, snapshot);
    join_persistent(mpich, snapshot);
    mpich_place_entries(mpich, snapshot);
    if (mq_exhausted(mpich->reader))
        mpich_mark_all(snapshot, "MPICH's structures are too large to read, or corrupt");
}

void mpich_release_snapshot(struct mpich *mpich)
{
    struct mpich_snapshot *snapshot = mpich->snapshot;
    if (!snapshot)
        return;
    mpich_release_ucx(snapshot);
    ofi_release(&snapshot->ofi);
    free(snapshot->communicators);
    free((void *)snapshot->by_object);
    free(snapshot->entries);
    free(snapshot);
    mpich->snapshot = NULL;
}
