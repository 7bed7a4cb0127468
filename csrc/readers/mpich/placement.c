#include "placement.h"
#include "communicators.h"

/* The top three of a tag's bits are MPICH's: two for errors, and one for collectives that take a user's tag.
 */
enum { RESERVED_TAG_BITS = 3, FIRST_SCHEDULE_TAG = 287 };

static bool is_schedule_tag(const struct mpich *mpich, int32_t tag)
{
    return tag >= FIRST_SCHEDULE_TAG && tag < 1 << (mpich->tag_bits - RESERVED_TAG_BITS);
}

static const char *collective_of(const struct mpich *mpich, int32_t tag)
{
    static const char *const steps[] = {
        [1] = "MPI_Barrier",
        [2] = "MPI_Bcast",
        [3] = "MPI_Gather",
        [4] = "MPI_Gatherv",
        [5] = "MPI_Scatter",
        [6] = "MPI_Scatterv",
        [7] = "MPI_Allgather",
        [8] = "MPI_Allgatherv",
        [9] = "MPI_Alltoall",
        [10] = "MPI_Alltoallv",
        [11] = "MPI_Reduce",
        [14] = "MPI_Allreduce",
        [17] = "MPI_Reduce_scatter",
        [20] = "MPI_Scan",
        [24] = "MPI_Exscan",
        [25] = "MPI_Alltoallw",
        [28] = "MPI_Reduce_scatter_block",
    };
    if (tag < (int32_t)(sizeof steps / sizeof *steps) && steps[tag])
        return steps[tag];
    return is_schedule_tag(mpich, tag) ? "non-blocking collective" : "blocking collective";
}

/* Messages can come before a communicator is made here, and operations can outlast one that was freed. */
static struct mpich_communicator *stray(struct mpich_snapshot *snapshot, int32_t context)
{
    context &= ~MPICH_INNER_BITS;
    struct mpich_communicator *owner = mpich_communicator_receiving(snapshot, context);
    if (owner)
        return owner;
    for (size_t i = 0; i < snapshot->stray_count; i++)
        if (snapshot->strays[i].receive_context == context)
            return &snapshot->strays[i];
    if (snapshot->stray_count == sizeof snapshot->strays / sizeof *snapshot->strays) {
        snapshot->missing_communicators = "too many operations belong to communicators that have been freed";
        return NULL;
    }
    snapshot->strays[snapshot->stray_count] = (struct mpich_communicator){.receive_context = context};
    return &snapshot->strays[snapshot->stray_count++];
}

/* `carrier` is the communicator that it was made on, or null. False if the peer is no member of it. */
static bool translate_peer(const struct mpich *mpich, const struct mpich_communicator *carrier,
                           const struct mpich_communicator *owner, mq_small *peer, mq_small *world_peer)
{
    if (*peer == MQ_ANY) {
        *world_peer = MQ_ANY;
        return true;
    }
    if (*peer != MQ_UNKNOWN_SMALL) {
        bool is_mapped = carrier && carrier->peers.kind != MPICH_MAP_UNREADABLE;
        if (*peer < 0 || (is_mapped && *peer >= carrier->peers.size))
            return false;
        int32_t world_rank = is_mapped ? mpich_world_rank(mpich, &carrier->peers, *peer) : MPICH_NO_RANK;
        *world_peer = world_rank >= 0 ? world_rank : MQ_UNKNOWN_SMALL;
        if (carrier == owner)
            return true;
    }
    int32_t rank = mpich_rank_in(mpich, &owner->peers, *world_peer);
    *peer = rank >= 0 ? rank : MQ_UNKNOWN_SMALL;
    return true;
}

static bool take_tag(const struct mpich *mpich, mq_small *tag)
{
    if (*tag == MQ_ANY || *tag == MQ_UNKNOWN_SMALL)
        return true;
    if (*tag < 0)
        return false;
    *tag &= (1 << (mpich->tag_bits - RESERVED_TAG_BITS + 1)) - 1;
    return true;
}

/* False if the entry contradicts its communicator. */
static bool place(struct mpich *mpich, struct mpich_snapshot *snapshot, struct mpich_entry *entry)
{
    struct mq_operation *operation = &entry->operation;
    bool has_context = entry->context >= 0;
    struct mpich_communicator *carrier = mpich_communicator_at(snapshot, entry->comm);
    if (carrier && has_context) {
        int32_t context = entry->context & ~MPICH_COLLECTIVE_BIT;
        if (context != carrier->receive_context && context != carrier->send_context)
            return false;
    } else if (has_context && entry->queue != MQS_SENDS) {
        carrier = mpich_communicator_receiving(snapshot, entry->context);
    } else if (!carrier && !has_context) {
        return false;
    }
    struct mpich_communicator *owner = carrier ? carrier->owner : NULL;
    if (!owner)
        owner = stray(snapshot, carrier ? carrier->receive_context : entry->context);
    if (!owner)
        return true;
    if (!carrier && !owner->object && !(entry->context & MPICH_INNER_BITS))
        carrier = owner;

    operation->internal |=
        (carrier && carrier->is_inner) || (has_context && (entry->context & MPICH_INNER_BITS));
    if (!translate_peer(mpich, carrier, owner, &operation->peer, &operation->world_peer) ||
        !translate_peer(mpich, carrier, owner, &operation->actual_peer, &operation->actual_world_peer) ||
        !take_tag(mpich, &operation->tag) || !take_tag(mpich, &operation->actual_tag))
        return false;
    if (operation->internal && operation->tag >= 0 && has_context && (entry->context & MPICH_COLLECTIVE_BIT))
        operation->collective = mq_name(mpich->provider, collective_of(mpich, operation->tag));
    /* A step does not point to its collective, which is therefore known only if there is no other. */
    if (operation->collective && is_schedule_tag(mpich, operation->tag) && entry->queue != MQS_UNEXPECTED &&
        owner->collective_count == 1 && !snapshot->has_unplaced_collective)
        operation->part_of = owner->collective_request;
    entry->listed_in = owner;
    return true;
}

void mpich_place_entries(struct mpich *mpich, struct mpich_snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->entry_count; i++) {
        struct mpich_entry *entry = &snapshot->entries[i];
        if (!entry->is_hidden && !place(mpich, snapshot, entry))
            mpich_mark(snapshot, entry->queue, MPICH_DAMAGED);
    }
}
