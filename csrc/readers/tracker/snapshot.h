/* The threads, communicators and operations that are in use, copied once and sorted for look-up. */
#ifndef MPIQUEUES_TRACKER_SNAPSHOT_H
#define MPIQUEUES_TRACKER_SNAPSHOT_H

#include "records.h"

struct seen_thread {
    uint64_t address;
    struct thread thread;
    struct call call; /* Zeros if it is in none. */
};

struct seen_communicator {
    uint64_t address;
    struct communicator comm;
    size_t first, end; /* Its operations. */
};

struct snapshot {
    struct seen_thread *threads;
    struct seen_communicator *communicators; /* By id. */
    struct operation *operations;            /* By communicator, then in the order of posting. */
    size_t thread_count, communicator_count, operation_count;
    size_t thread_capacity, communicator_capacity, operation_capacity;
    bool all_threads, all_communicators, all_operations;
    uint64_t progress;
};

/* Null if there is no memory. It lasts until `tracker_forget`. */
const struct snapshot *tracker_snapshot(struct tracker *tracker);
void tracker_forget(struct tracker *tracker);

bool tracker_is_awaited(const struct snapshot *snapshot, const struct operation *operation);

#endif
