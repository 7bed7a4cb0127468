/* The state that the tracker keeps and its provider reads. docs/internals/tracker.md has more.
 *
 * Only `mqt_root` and `mqt_field` have fixed offsets. The root points to a table that gives the size of
 * every record and the place of every member, so a reader needs neither debug information nor the target's
 * alignment rules. Numbers are in the target's byte order, and an address is always 64 bits wide.
 * A member marked OPTIONAL is absent from the state of earlier trackers, and then reads as 0. Adding such a
 * member keeps the version; changing what one means raises it. */
#ifndef MPIQUEUES_TRACKER_LAYOUT_H
#define MPIQUEUES_TRACKER_LAYOUT_H

#include <stdint.h>

#define MQT_MAGIC "mpiqueues state"
#define MQT_VERSION 1

struct mqt_root {
    char magic[16];
    uint32_t version;
    uint32_t field_count;
    uint64_t fields;
    uint64_t chunks;  /* The newest first. */
    uint64_t process; /* 0 until MPI_Init, and set last. */
    uint32_t failed;  /* There was no memory to start with. */
    uint32_t blurred; /* Set only in a dump: the state changed while it was being copied. */
};

/* Named "record.member", or "record" for the size of the whole. */
struct mqt_field {
    char name[40];
    uint32_t offset, size;
};

/* Terminated. Every member wider than 8 bytes is text. */
typedef char mqt_name[64];
typedef char mqt_long_name[128];

enum { MQT_ANY = -1, MQT_NONE = -1, MQT_CHUNK_HEADER = 64, MQT_NULL_SENDS = 8 };
enum { MQT_WILDCARD_MATCHES = 8, MQT_MOST_COUNTED_RANKS = 4096, MQT_MOST_PYTHON_SITES = 4096 };
enum mqt_phase { MQT_NOT_INITIALIZED, MQT_INITIALIZING, MQT_RUNNING, MQT_FINALIZING, MQT_FINALIZED };
enum mqt_pool { MQT_MIXED, MQT_THREADS, MQT_COMMUNICATORS, MQT_OPERATIONS, MQT_HANDLES, MQT_POOLS };
enum mqt_space { MQT_COMM = 1, MQT_WINDOW, MQT_FILE, MQT_SPACES };
enum mqt_handle_kind { MQT_DATATYPE = 1, MQT_GROUP };
/* A message is one that a matched probe took. Nothing is a request with MPI_PROC_NULL for its peer. */
enum mqt_kind { MQT_SEND = 1, MQT_RECEIVE, MQT_COLLECTIVE, MQT_MESSAGE, MQT_NOTHING };
enum mqt_state { MQT_INACTIVE, MQT_PENDING, MQT_MATCHED, MQT_COMPLETE, MQT_CANCELLED };
enum mqt_mode { MQT_STANDARD, MQT_SYNCHRONOUS, MQT_BUFFERED, MQT_READY };
enum mqt_flaw { MQT_MISCOUNTED = 1, MQT_FREED_RECEIVE = 2, MQT_ABANDONED = 4, MQT_LOST_EPOCH = 8 };
enum mqt_lock_type { MQT_UNLOCKED, MQT_SHARED_LOCK, MQT_EXCLUSIVE_LOCK };

/* clang-format off */

/* A mapping. That of a pool holds records of one type from MQT_CHUNK_HEADER on, of which those whose
 * first member is not 0 are in use. That member is set last and cleared first. */
#define MQT_CHUNK(X, OPTIONAL, R) \
    X(R, uint64_t, next) \
    X(R, uint64_t, size) \
    X(R, uint64_t, used)   /* Bytes, with the header. */ \
    X(R, uint32_t, number) /* One more than the next chunk's; the last has 1. */ \
    X(R, uint32_t, pool)

#define MQT_PROCESS(X, OPTIONAL, R) \
    X(R, uint32_t, phase) \
    X(R, uint32_t, unknown_abi) \
    X(R, uint32_t, exhausted) /* Something went unrecorded for want of memory. */ \
    X(R, uint32_t, strangers) /* A call succeeded on a communicator that is not known. */ \
    X(R, uint32_t, bypassed)  /* The program uses calls that this variant of the library lacks. */ \
    X(R, uint32_t, sessions) \
    OPTIONAL(R, uint32_t, hooks) /* The program's code may communicate while a call waits. */ \
    OPTIONAL(R, uint32_t, unseen_calls) /* Calls may reach the MPI by a way that passes the tracker. */ \
    OPTIONAL(R, uint32_t, keeps_partners) /* So a window that lists none has had none. */ \
    X(R, int32_t, thread_level) \
    X(R, int32_t, world_rank) \
    X(R, int32_t, world_size) \
    X(R, uint32_t, integer_handles) \
    X(R, uint32_t, recent_length) \
    X(R, uint32_t, history_length) \
    X(R, uint32_t, name_count) \
    X(R, uint64_t, names) /* Of functions and reductions, each an mqt_name. Number 0 is none. */ \
    X(R, uint64_t, null_comm) \
    X(R, uint64_t, null_request) \
    X(R, uint64_t, null_datatype) \
    X(R, uint64_t, null_group) \
    OPTIONAL(R, uint64_t, python_sites) /* The newest first. */ \
    X(R, mqt_long_name, host) \
    X(R, mqt_name, mpi)

/* A line of Python. Any `site` may be the address of one of these, in place of a return address. */
#define MQT_PYTHON_SITE(X, OPTIONAL, R) \
    OPTIONAL(R, uint64_t, next) \
    OPTIONAL(R, uint64_t, file) /* These two point to terminated text. */ \
    OPTIONAL(R, uint64_t, function) \
    OPTIONAL(R, int32_t, line)

#define MQT_THREAD(X, OPTIONAL, R) \
    X(R, int32_t, id) \
    X(R, uint64_t, progress) /* Outlives the thread, so that the sum never falls. */ \
    X(R, uint64_t, polls) \
    X(R, uint64_t, call)     /* The innermost, or the poll that last failed, or 0. */

#define MQT_CALL(X, OPTIONAL, R) \
    X(R, uint32_t, function) \
    X(R, uint8_t, polling) \
    X(R, uint8_t, untracked) \
    X(R, uint8_t, stranger)  /* What it does is not on record. */ \
    X(R, int32_t, target) \
    X(R, int32_t, peer) \
    X(R, int32_t, tag) \
    X(R, uint64_t, probed)   /* One more than the id of the communicator that it probes, or 0. */ \
    X(R, uint64_t, targets)  /* A group. */ \
    OPTIONAL(R, uint64_t, window) /* A handle. It is set only with `target` or `targets`. */ \
    X(R, uint64_t, site) \
    X(R, uint64_t, stamp)    /* It waits for the operations of its thread with this stamp or a later one. */

/* Also a window or a file, for the sake of its collectives. */
#define MQT_COMMUNICATOR(X, OPTIONAL, R) \
    X(R, uint32_t, space) \
    X(R, uint32_t, updating) /* Its counters and its operations may disagree. */ \
    X(R, uint32_t, flaws) \
    X(R, uint32_t, freed) \
    X(R, int32_t, rank) \
    X(R, uint64_t, id) \
    X(R, uint64_t, handle) \
    X(R, uint64_t, context)  /* 0 if unknown. */ \
    X(R, uint64_t, group) \
    X(R, uint64_t, remote_group) \
    X(R, uint64_t, operations) \
    X(R, uint64_t, posted) \
    X(R, uint64_t, peers) \
    X(R, uint64_t, collective_count) \
    X(R, uint64_t, history)  /* A ring of collectives, indexed by sequence. */ \
    OPTIONAL(R, uint64_t, site) \
    OPTIONAL(R, uint64_t, null_count) /* Sends to MPI_PROC_NULL so far. */ \
    OPTIONAL(R, uint64_t, null_sends) /* A ring of MQT_NULL_SENDS envelopes. */ \
    OPTIONAL(R, uint64_t, partners) \
    OPTIONAL(R, uint64_t, match_count) /* Messages taken with MPI_ANY_SOURCE so far. */ \
    OPTIONAL(R, uint64_t, matches)     /* A ring of MQT_WILDCARD_MATCHES. */ \
    OPTIONAL(R, uint64_t, counted)     /* The sequence of the collective that `counts` is of, or 0. */ \
    OPTIONAL(R, uint64_t, counts)      /* Two: what it sends, and what it receives. */ \
    X(R, mqt_long_name, name)

#define MQT_GROUP_RECORD(X, OPTIONAL, R) \
    X(R, int32_t, size) \
    X(R, int32_t, run_count) \
    X(R, uint64_t, runs)

/* From rank `start` up to the next run, world ranks go from `first` by `stride`. -1 is another job's. */
#define MQT_RUN(X, OPTIONAL, R) \
    X(R, int32_t, start) \
    X(R, int32_t, first) \
    X(R, int32_t, stride)

#define MQT_PEER(X, OPTIONAL, R) \
    X(R, uint64_t, next) \
    X(R, int32_t, rank) \
    X(R, int32_t, lowest_tag) \
    X(R, int32_t, highest_tag) \
    X(R, uint64_t, sent) \
    X(R, uint64_t, received) \
    X(R, uint64_t, sent_digest) \
    X(R, uint64_t, received_digest) \
    X(R, uint64_t, written) /* Envelopes so far, with those that were withdrawn. */ \
    X(R, uint64_t, recent)  /* A ring of them. */

/* A window's dealings with one of its ranks. Rank MQT_ANY has the lock of MPI_Win_lock_all. */
#define MQT_PARTNER(X, OPTIONAL, R) \
    OPTIONAL(R, uint64_t, next) \
    OPTIONAL(R, int32_t, rank) \
    OPTIONAL(R, uint8_t, lock) \
    OPTIONAL(R, uint8_t, unchecked) /* With MPI_MODE_NOCHECK, so the MPI need not take it. */ \
    OPTIONAL(R, uint8_t, acquired) \
    OPTIONAL(R, uint8_t, releasing) \
    OPTIONAL(R, uint64_t, accessed) /* When data was first moved under the lock, or 0. */ \
    OPTIONAL(R, uint64_t, site) \
    OPTIONAL(R, int64_t, unflushed) /* Bytes, or MQT_NONE. */ \
    OPTIONAL(R, uint64_t, starts)   /* These three count calls as they are entered. */ \
    OPTIONAL(R, uint64_t, completes) \
    OPTIONAL(R, uint64_t, posts)

#define MQT_ENVELOPE(X, OPTIONAL, R) \
    X(R, int32_t, tag) /* MQT_NONE if withdrawn. */ \
    X(R, int64_t, bytes) \
    X(R, uint64_t, site)

/* A message that a receive or a matched probe with MPI_ANY_SOURCE took. */
#define MQT_MATCH(X, OPTIONAL, R) \
    OPTIONAL(R, int32_t, peer) \
    OPTIONAL(R, int32_t, tag) \
    OPTIONAL(R, uint64_t, site)

/* One direction of a vector collective. The peers from `first` up to `end` have `bytes` each, and the others
 * have none, unless `amounts` gives an amount for every peer. */
#define MQT_COUNTS(X, OPTIONAL, R) \
    OPTIONAL(R, uint64_t, amounts) \
    OPTIONAL(R, int64_t, bytes) \
    OPTIONAL(R, int32_t, first) \
    OPTIONAL(R, int32_t, end)

#define MQT_AMOUNT(X, OPTIONAL, R) \
    OPTIONAL(R, int64_t, bytes)

#define MQT_COLLECTIVE_RECORD(X, OPTIONAL, R) \
    X(R, uint64_t, sequence) \
    X(R, uint16_t, function) \
    X(R, uint16_t, reduction) \
    X(R, int32_t, root) \
    X(R, int64_t, bytes) \
    X(R, uint64_t, site)

/* A collective has its root in `peer` and its bytes in `count`. */
#define MQT_OPERATION(X, OPTIONAL, R) \
    X(R, uint8_t, kind) \
    X(R, uint8_t, state) \
    X(R, uint8_t, mode) \
    X(R, uint8_t, persistent) \
    X(R, uint8_t, doubtful) /* After a cancel or an error, `state` may be out of date. */ \
    X(R, uint16_t, function) \
    X(R, uint16_t, reduction) \
    X(R, int32_t, peer) \
    X(R, int32_t, tag) \
    X(R, uint64_t, communicator) \
    X(R, int64_t, count) \
    X(R, int64_t, datatype_size) \
    X(R, uint64_t, buffer) \
    X(R, uint64_t, request) \
    X(R, uint64_t, sequence) \
    X(R, uint64_t, order) \
    X(R, uint64_t, site) \
    X(R, uint64_t, waiter) /* A thread. */ \
    X(R, uint64_t, stamp) \
    X(R, mqt_name, datatype)

/* A datatype or a group that a tracked call has met. */
#define MQT_HANDLE(X, OPTIONAL, R) \
    X(R, uint32_t, kind) \
    X(R, uint64_t, handle) \
    X(R, int64_t, size) \
    X(R, uint64_t, group) \
    X(R, mqt_name, name)

#define MQT_RECORDS(X) \
    X(chunk, MQT_CHUNK) \
    X(process, MQT_PROCESS) \
    X(python_site, MQT_PYTHON_SITE) \
    X(thread, MQT_THREAD) \
    X(call, MQT_CALL) \
    X(communicator, MQT_COMMUNICATOR) \
    X(group, MQT_GROUP_RECORD) \
    X(run, MQT_RUN) \
    X(peer, MQT_PEER) \
    X(partner, MQT_PARTNER) \
    X(envelope, MQT_ENVELOPE) \
    X(match, MQT_MATCH) \
    X(counts, MQT_COUNTS) \
    X(amount, MQT_AMOUNT) \
    X(collective, MQT_COLLECTIVE_RECORD) \
    X(operation, MQT_OPERATION) \
    X(handle, MQT_HANDLE)

#define MQT_MEMBER(record, type, name) type name;
#define MQT_MEMBERS(LIST) LIST(MQT_MEMBER, MQT_MEMBER, )

/* clang-format on */

#endif
