#include "netmod_ucx.h"
#include "../ucx/layer/ucx.h"
#include "addresses.h"
#include "communicators.h"
#include "search.h"
#include <stdlib.h>

/* From the top, UCX's tag has the context, the sender's rank in the communicator, and MPI's tag. */
enum { CONTEXT_SHIFT = 48, SOURCE_SHIFT = 32, SOURCE_MASK = 0xffff };

#define UNREAD "MPICH's messages are in UCX, whose queues cannot be read in this build; " MPICH_TRACK

/* MPIDI_UCX_global starts with the context and the first worker. */
static bool is_ucx_global(const struct mpich *mpich, uint64_t address)
{
    uint64_t context = mpich_word(mpich, address, 0);
    const struct ucx_worker *worker =
        context ? ucx_find_worker(mpich->snapshot->ucx, mpich_word(mpich, address, 8)) : NULL;
    return worker && (worker->refusal || worker->context == context);
}

static bool has_usual_tags(const struct mpich *mpich)
{
    return mpich->tag_bits == (mpich->series >= MPICH_5_0 ? 30 : 31);
}

static int32_t source_in(uint64_t tag)
{
    return (int32_t)(tag >> SOURCE_SHIFT & SOURCE_MASK);
}

static int32_t tag_in(const struct mpich *mpich, uint64_t tag)
{
    return (int32_t)(tag & ((1ULL << mpich->tag_bits) - 1));
}

/* False if the mask is not one that MPICH makes. */
static bool take_envelope(const struct mpich *mpich, struct mpich_entry *entry,
                          const struct ucx_operation *found)
{
    struct mq_operation *operation = &entry->operation;
    if (found->has_sender_tag) {
        operation->actual_peer = source_in(found->sender_tag);
        operation->actual_tag = tag_in(mpich, found->sender_tag);
    }
    if (!found->has_tag)
        return true;
    uint64_t mask = found->queue == MQS_RECEIVES ? found->mask : UINT64_MAX;
    if (mask >> CONTEXT_SHIFT != 0xffff || (source_in(mask) != 0 && source_in(mask) != SOURCE_MASK))
        return false;
    entry->context = (int32_t)(found->tag >> CONTEXT_SHIFT);
    operation->tag = mask & 1 ? tag_in(mpich, found->tag) : MQ_ANY;
    if (found->queue != MQS_SENDS)
        operation->peer = source_in(mask) ? source_in(found->tag) : MQ_ANY;
    /* The bits above MPI's tag mark MPICH's own protocols. */
    operation->internal = (uint32_t)found->tag >> mpich->tag_bits != 0;
    return true;
}

/* Until 4.1 a send keeps no communicator, and an intercommunicator's sending context can be another's too. */
uint64_t mpich_sending_communicator(const struct mpich *mpich, const struct mpich_snapshot *snapshot,
                                    const struct mpich_entry *entry, int32_t sender)
{
    int32_t context = entry->context & ~MPICH_COLLECTIVE_BIT, world_peer = entry->operation.world_peer;
    uint64_t chosen = 0;
    mpich->reader->reads += snapshot->communicator_count / 16;
    for (size_t i = 0; i < snapshot->communicator_count && !mq_exhausted(mpich->reader); i++) {
        const struct mpich_communicator *comm = &snapshot->communicators[i];
        if (comm->send_context != context || (sender >= 0 && comm->rank != sender) ||
            (world_peer >= 0 && mpich_rank_in(mpich, &comm->peers, world_peer) < 0))
            continue;
        if (chosen)
            return 0;
        chosen = comm->object;
    }
    return chosen;
}

static void take_operation(const struct mpich *mpich, struct mpich_snapshot *snapshot,
                           struct mpich_entry *entry, const struct ucx_operation *found)
{
    uint64_t handle = entry->operation.request, object = entry->operation.object;
    entry->operation = found->record;
    entry->operation.request = handle;
    entry->operation.object = object;
    entry->order = found->order;
    bool is_sound = take_envelope(mpich, entry, found);
    if (found->queue == MQS_SENDS && found->endpoint)
        entry->operation.world_peer = found->endpoint->world_rank;
    if (is_sound && found->queue == MQS_SENDS && found->has_tag && !entry->comm) {
        entry->comm = mpich_sending_communicator(mpich, snapshot, entry, source_in(found->tag));
        is_sound = entry->comm || !mpich_communicator_receiving(snapshot, entry->context);
    }
    if (!is_sound || (!entry->comm && !found->has_tag)) {
        entry->is_hidden = true;
        mpich_mark(snapshot, found->queue,
                   "UCX has an operation whose communicator cannot be told; look again");
    }
}

struct holder {
    uint64_t ucx_request;
    struct mpich_entry *entry;
};

static int by_ucx_request(const void *left, const void *right)
{
    uint64_t a = ((const struct holder *)left)->ucx_request, b = ((const struct holder *)right)->ucx_request;
    return (a > b) - (a < b);
}

static void join_worker(struct mpich *mpich, struct mpich_snapshot *snapshot, const struct ucx_worker *worker,
                        struct holder *holders, size_t count)
{
    for (size_t i = 0; i < worker->operation_count; i++) {
        const struct ucx_operation *found = &worker->operations[i];
        struct holder key = {.ucx_request = found->record.request};
        struct holder *holder = bsearch(&key, holders, count, sizeof key, by_ucx_request);
        if (found->queue != MQS_UNEXPECTED && holder && holder->entry->queue == found->queue) {
            holder->entry->is_found = true;
            take_operation(mpich, snapshot, holder->entry, found);
        } else if (found->queue == MQS_RECEIVES && found->record.state == MQ_STATE_PENDING) {
            mpich_mark(snapshot, MQS_RECEIVES, MPICH_DAMAGED);
        }
    }
}

static void add_unexpected(struct mpich *mpich, struct mpich_snapshot *snapshot,
                           const struct ucx_worker *worker)
{
    for (size_t i = 0; i < worker->operation_count; i++) {
        if (worker->operations[i].queue != MQS_UNEXPECTED)
            continue;
        struct mpich_entry entry = MPICH_BLANK_ENTRY;
        entry.queue = MQS_UNEXPECTED;
        take_operation(mpich, snapshot, &entry, &worker->operations[i]);
        mpich_add_entry(snapshot, &entry);
    }
}

/* MPICH has one worker for each virtual interface, all in one context. */
static bool is_ours(const struct mpich_snapshot *snapshot, const struct ucx_worker *worker)
{
    return snapshot->worker && worker->context == snapshot->worker->context;
}

static void join_requests(struct mpich *mpich, struct mpich_snapshot *snapshot)
{
    struct holder *holders = calloc(snapshot->request_count + 1, sizeof *holders);
    size_t count = 0;
    if (!holders) {
        mpich_mark_all(snapshot, "out of memory");
        return;
    }
    for (size_t i = 0; i < snapshot->request_count; i++) {
        struct mpich_entry *entry = &snapshot->entries[i];
        if (entry->is_in_netmod)
            holders[count++] =
                (struct holder){mpich_word(mpich, entry->object, mpich->request.device), entry};
    }
    qsort(holders, count, sizeof *holders, by_ucx_request);
    for (size_t i = 0; snapshot->worker && i < snapshot->ucx->worker_count; i++)
        if (is_ours(snapshot, &snapshot->ucx->workers[i]))
            join_worker(mpich, snapshot, &snapshot->ucx->workers[i], holders, count);
    for (size_t i = 0; i < count; i++) {
        if (!holders[i].entry->is_found) {
            holders[i].entry->is_hidden = true;
            mpich_mark(snapshot, holders[i].entry->queue, MPICH_DAMAGED);
        }
    }
    mpich_merge_receives(snapshot);
    free(holders);
}

bool mpich_read_ucx(struct mpich *mpich, struct mpich_snapshot *snapshot)
{
    static const struct mpich_variable global = {"ucx", "MPIDI_UCX_global", is_ucx_global, true};
    if (!mpich->has_ucx)
        return false;
    snapshot->ucx = ucx_read(mpich->reader);
    uint64_t address = snapshot->ucx && snapshot->ucx->worker_count ? mpich_find_variable(mpich, &global) : 0;
    if (!address && mpich->has_ofi && snapshot->ucx && !snapshot->ucx->worker_count)
        return false;
    const struct ucx_worker *first =
        address ? ucx_find_worker(snapshot->ucx, mpich_word(mpich, address, 8)) : NULL;
    if (first && !first->refusal && has_usual_tags(mpich)) {
        snapshot->worker = first;
        mpich_name_endpoints(mpich, snapshot);
    } else {
        mpich_mark_all(snapshot, UNREAD);
    }
    for (size_t i = 0; snapshot->worker && i < snapshot->ucx->worker_count; i++) {
        const struct ucx_worker *worker = &snapshot->ucx->workers[i];
        for (int queue = 0; queue < MQS_QUEUES && is_ours(snapshot, worker); queue++)
            mpich_mark(snapshot, queue, worker->refusal ? UNREAD : worker->incomplete[queue]);
    }
    join_requests(mpich, snapshot);
    for (size_t i = 0; snapshot->worker && i < snapshot->ucx->worker_count; i++)
        if (is_ours(snapshot, &snapshot->ucx->workers[i]))
            add_unexpected(mpich, snapshot, &snapshot->ucx->workers[i]);
    return true;
}

bool mpich_put_ucx_facts(const struct mpich *mpich, const struct mpich_snapshot *snapshot)
{
    if (snapshot->worker)
        ucx_put_process(snapshot->ucx, snapshot->worker, !mpich->has_shared_memory, &mpich->provider->facts);
    return snapshot->worker != NULL;
}

void mpich_release_ucx(struct mpich_snapshot *snapshot)
{
    if (snapshot->ucx)
        ucx_release(snapshot->ucx);
}
