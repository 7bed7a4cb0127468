#include "vectors.h"
#include "amounts.h"
#include "communicators.h"
#include "handles.h"
#include "memory.h"

/* If the half has an array of counts, the bytes of each go into `amounts`, unless that is null. */
static int64_t size_of_half(const struct mqt_half *half, int ranks, size_t width, struct mqt_amount *amounts)
{
    if (half->buffer == mqt_abi.in_place)
        return 0;
    if (!half->counts)
        return mqt_size_of(half->count, half->type);
    int64_t total = 0;
    for (int i = 0; i < ranks && total >= 0; i++) {
        int64_t count =
            width == sizeof(int) ? mqt_int_at(half->counts, i) : ((const int64_t *)half->counts)[i];
        mqt_word type = half->types && count > 0 ? mqt_handle_at(half->types, i) : half->type;
        int64_t bytes = mqt_size_of(count, type);
        if (amounts)
            amounts[i].bytes = bytes;
        total = mqt_add_sizes(total, bytes);
    }
    return total;
}

/* As the collective that the communicator is about to number. */
static void publish_counts(struct mqt_communicator *comm, struct mqt_counts sent, struct mqt_counts received)
{
    if (!comm->counts)
        comm->counts = mqt_address(mqt_allocate(2, sizeof sent));
    struct mqt_counts *counts = mqt_pointer(comm->counts);
    if (!counts)
        return;
    counts[0] = sent;
    counts[1] = received;
    MQT_PUBLISH(comm->counted, comm->collective_count + 1);
}

/* An argument that MPI ignores may hold anything, so it must not be read. */
static int64_t measure(struct mqt_communicator *comm, enum mqt_pattern pattern, int root, size_t width,
                       const struct mqt_half halves[2])
{
    bool is_rooted = pattern == MQT_TO_ROOT || pattern == MQT_FROM_ROOT, has_first = true, has_second = true;
    if (is_rooted && comm->remote_group) {
        has_first = root >= 0;
        has_second = root == mqt_abi.root;
    } else if (is_rooted) {
        has_second = root == comm->rank;
    }
    const struct mqt_group *own = mqt_pointer(comm->group);
    int ranks = pattern == MQT_OWN_GROUP ? own->size : comm->peer_count;
    bool keeps_counts = pattern != MQT_OWN_GROUP && ranks <= MQT_MOST_COUNTED_RANKS;
    if (keeps_counts) {
        MQT_PUBLISH(comm->counted, 0);
        mqt_changes++;
    }
    struct mqt_amount *firsts = keeps_counts && has_second ? mqt_amounts_of(comm) : NULL;
    struct mqt_amount *seconds = firsts ? firsts + ranks : NULL;
    int64_t first = has_first ? size_of_half(&halves[0], ranks, width, firsts) : 0;
    int64_t second = has_second ? size_of_half(&halves[1], ranks, width, seconds) : 0;
    if (first < 0 || second < 0)
        return MQT_NONE;
    int64_t larger = first > second ? first : second;
    bool is_in_place = has_first && halves[0].buffer == mqt_abi.in_place;
    if (!keeps_counts || (has_second && (!seconds || !halves[1].counts)) ||
        (is_in_place && (!has_second || comm->remote_group)) || (is_rooted && root >= ranks))
        return larger;

    struct mqt_counts of_first = {.bytes = first, .end = ranks};
    struct mqt_counts of_second = {.amounts = mqt_address(seconds)};
    if (pattern == MQT_ALL_TO_ALL)
        of_first.amounts = mqt_address(is_in_place ? seconds : halves[0].counts ? firsts : NULL);
    else if (is_in_place) /* It counts as if the rank had passed its own part of the other buffer. */
        of_first.bytes = seconds[comm->rank].bytes;
    if (is_rooted) {
        of_first.first = has_first ? root : 0;
        of_first.end = has_first ? root + 1 : 0;
    }
    if (pattern == MQT_FROM_ROOT)
        publish_counts(comm, of_second, of_first);
    else
        publish_counts(comm, of_first, of_second);
    return larger;
}

int64_t mqt_measure(mqt_word handle, enum mqt_pattern pattern, int root, size_t width,
                    const struct mqt_half halves[2])
{
    mqt_lock();
    struct mqt_communicator *comm = mqt_find(MQT_COMM, handle);
    int64_t bytes = comm ? measure(comm, pattern, root, width, halves) : MQT_NONE;
    mqt_unlock();
    return bytes;
}
