#include "snapshot.h"
#include <stdlib.h>

void mpich_mark(struct mpich_snapshot *snapshot, int queue, const char *reason)
{
    if (!snapshot->incomplete[queue])
        snapshot->incomplete[queue] = reason;
}

void mpich_mark_all(struct mpich_snapshot *snapshot, const char *reason)
{
    for (int queue = 0; queue < MQS_QUEUES; queue++)
        mpich_mark(snapshot, queue, reason);
}

bool mpich_uses_netmod(const struct mpich *mpich, const struct mpich_snapshot *snapshot)
{
    return !mpich->is_ch3 &&
           (!mpich->has_shared_memory || mpich->node_count != 1 || snapshot->has_foreign_peers);
}

void mpich_add_entry(struct mpich_snapshot *snapshot, const struct mpich_entry *entry)
{
    struct mpich_entry *entries = mq_grow(snapshot->entries, snapshot->entry_count, &snapshot->entry_capacity,
                                          sizeof *entries, MQSX_MAX_OPERATIONS);
    if (!entries) {
        mpich_mark_all(snapshot,
                       "there are more operations than the limit of 1,000,000, or than memory allows");
        return;
    }
    snapshot->entries = entries;
    entries[snapshot->entry_count++] = *entry;
}

struct mpich_entry *mpich_entry_of(const struct mpich_snapshot *snapshot, uint64_t request)
{
    size_t low = 0, high = snapshot->request_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (snapshot->entries[middle].object == request)
            return &snapshot->entries[middle];
        if (snapshot->entries[middle].object < request)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

static int by_order(const void *left, const void *right)
{
    int64_t a = (*(struct mpich_entry *const *)left)->order, b = (*(struct mpich_entry *const *)right)->order;
    return (a > b) - (a < b);
}

/* A wildcard is in both shared memory's queue and the netmod's, so the receives that the netmod alone has are
 * put after the wildcard that precedes them. The order between the others makes no difference to matching. */
void mpich_merge_receives(struct mpich_snapshot *snapshot)
{
    struct mpich_entry **found = (struct mpich_entry **)calloc(snapshot->request_count + 1, sizeof(void *));
    size_t count = 0;
    if (!found) {
        mpich_mark(snapshot, MQS_RECEIVES, "out of memory");
        return;
    }
    for (size_t i = 0; i < snapshot->request_count; i++)
        if (snapshot->entries[i].is_found && snapshot->entries[i].queue == MQS_RECEIVES)
            found[count++] = &snapshot->entries[i];
    qsort((void *)found, count, sizeof(void *), by_order);
    int64_t order = 0;
    for (size_t i = 0; i < count; i++) {
        struct mpich_entry *twin = found[i]->twin ? mpich_entry_of(snapshot, found[i]->twin) : NULL;
        if (twin && twin->operation.state == MQ_STATE_PENDING)
            twin->operation.state = found[i]->operation.state;
        if (twin && twin->order > order)
            order = twin->order;
        found[i]->order = ++order;
    }
    free((void *)found);
}
