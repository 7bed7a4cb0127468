#include "snapshot.h"
#include <stdlib.h>

enum { MOST_THREADS = 1 << 16 };

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static bool add_thread(void *context, uint64_t address, const void *copy)
{
    const struct tracker *tracker = context;
    struct snapshot *snapshot = tracker->snapshot;
    struct seen_thread seen = {.address = address, .thread = *(const struct thread *)copy};
    snapshot->progress += seen.thread.progress;
    if (!seen.thread.id || !seen.thread.call)
        return true;
    struct seen_thread *all = mq_grow(snapshot->threads, snapshot->thread_count, &snapshot->thread_capacity,
                                      sizeof *all, MOST_THREADS);
    if (all)
        snapshot->threads = all;
    if (!all || !LOAD(tracker, call, seen.thread.call, 0, &seen.call))
        return false;
    all[snapshot->thread_count++] = seen;
    return true;
}

static bool add_communicator(void *context, uint64_t address, const void *copy)
{
    struct snapshot *snapshot = context;
    struct seen_communicator *all =
        mq_grow(snapshot->communicators, snapshot->communicator_count, &snapshot->communicator_capacity,
                sizeof *all, MQSX_MAX_COMMUNICATORS);
    if (!all)
        return false;
    snapshot->communicators = all;
    all[snapshot->communicator_count++] =
        (struct seen_communicator){.address = address, .comm = *(const struct communicator *)copy};
    return true;
}

static bool add_operation(void *context, uint64_t address, const void *copy)
{
    struct snapshot *snapshot = context;
    const struct operation *operation = copy;
    (void)address;
    if (operation->kind == MQT_NOTHING || operation->kind == MQT_MESSAGE)
        return true;
    struct operation *all = mq_grow(snapshot->operations, snapshot->operation_count,
                                    &snapshot->operation_capacity, sizeof *all, MQSX_MAX_OPERATIONS);
    if (!all)
        return false;
    snapshot->operations = all;
    all[snapshot->operation_count++] = *operation;
    return operation->kind <= MQT_COLLECTIVE && operation->state <= MQT_CANCELLED &&
           operation->mode <= MQT_READY;
}

static int by_thread_address(const void *left, const void *right)
{
    return ORDER(((const struct seen_thread *)left)->address, ((const struct seen_thread *)right)->address);
}

static int by_address(const void *left, const void *right)
{
    return ORDER(((const struct seen_communicator *)left)->address,
                 ((const struct seen_communicator *)right)->address);
}

static int by_id(const void *left, const void *right)
{
    return ORDER(((const struct seen_communicator *)left)->comm.id,
                 ((const struct seen_communicator *)right)->comm.id);
}

static int by_posting(const void *left, const void *right)
{
    const struct operation *a = left, *b = right;
    return a->communicator != b->communicator ? ORDER(a->communicator, b->communicator)
                                              : ORDER(a->order, b->order);
}

static void sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *))
{
    if (count)
        qsort(items, count, size, compare);
}

static void assign_operations(struct snapshot *snapshot)
{
    size_t next = 0, assigned = 0;
    sort(snapshot->operations, snapshot->operation_count, sizeof *snapshot->operations, by_posting);
    sort(snapshot->communicators, snapshot->communicator_count, sizeof *snapshot->communicators, by_address);
    for (size_t i = 0; i < snapshot->communicator_count; i++) {
        struct seen_communicator *seen = &snapshot->communicators[i];
        while (next < snapshot->operation_count && snapshot->operations[next].communicator < seen->address)
            next++;
        seen->first = next;
        while (next < snapshot->operation_count && snapshot->operations[next].communicator == seen->address)
            next++;
        seen->end = next;
        assigned += seen->end - seen->first;
    }
    snapshot->all_operations &= assigned == snapshot->operation_count;
    sort(snapshot->communicators, snapshot->communicator_count, sizeof *snapshot->communicators, by_id);
}

const struct snapshot *tracker_snapshot(struct tracker *tracker)
{
    if (tracker->snapshot)
        return tracker->snapshot;
    struct snapshot *snapshot = tracker->snapshot = calloc(1, sizeof *snapshot);
    if (!snapshot)
        return NULL;
    snapshot->all_threads = tracker_scan(tracker, MQT_THREADS, add_thread, tracker);
    snapshot->all_communicators = tracker_scan(tracker, MQT_COMMUNICATORS, add_communicator, snapshot);
    snapshot->all_operations = tracker_scan(tracker, MQT_OPERATIONS, add_operation, snapshot);
    sort(snapshot->threads, snapshot->thread_count, sizeof *snapshot->threads, by_thread_address);
    assign_operations(snapshot);
    return snapshot;
}

void tracker_forget(struct tracker *tracker)
{
    if (!tracker->snapshot)
        return;
    free(tracker->snapshot->threads);
    free(tracker->snapshot->communicators);
    free(tracker->snapshot->operations);
    free(tracker->snapshot);
    tracker->snapshot = NULL;
}

bool tracker_is_awaited(const struct snapshot *snapshot, const struct operation *operation)
{
    const struct seen_thread key = {.address = operation->waiter};
    if (!operation->waiter || !snapshot->thread_count ||
        (operation->state != MQT_PENDING && operation->state != MQT_MATCHED))
        return false;
    const struct seen_thread *waiter =
        bsearch(&key, snapshot->threads, snapshot->thread_count, sizeof key, by_thread_address);
    return waiter && operation->stamp >= waiter->call.stamp;
}
