/* The tracker's records: what layout.h publishes, followed by what only the tracker needs.
 *
 * A rank can be stopped at any instruction, so a record is filled in before it is published, and changes
 * that span several stores lie between `mqt_begin` and `mqt_end`. The lock is never held across a call of
 * the MPI, which may hold a lock of its own while it runs the user's callback. */
#ifndef MPIQUEUES_TRACKER_STATE_H
#define MPIQUEUES_TRACKER_STATE_H

#include "table.h"

enum { MQT_RECENT = 32, MQT_HISTORY = 64, MQT_DEPTH = 8, MQT_SMALL_TAGS = 1024 };

struct mqt_python_site {
    MQT_MEMBERS(MQT_PYTHON_SITE)
};

struct mqt_run {
    MQT_MEMBERS(MQT_RUN)
};

struct mqt_group {
    MQT_MEMBERS(MQT_GROUP_RECORD)
    uint64_t references, hash;
    struct mqt_run items[];
};

struct mqt_envelope {
    MQT_MEMBERS(MQT_ENVELOPE)
};

struct mqt_match {
    MQT_MEMBERS(MQT_MATCH)
};

struct mqt_counts {
    MQT_MEMBERS(MQT_COUNTS)
};

struct mqt_amount {
    MQT_MEMBERS(MQT_AMOUNT)
};

struct mqt_peer {
    MQT_MEMBERS(MQT_PEER)
};

struct mqt_partner {
    MQT_MEMBERS(MQT_PARTNER)
    struct mqt_loan *loans; /* For the check: the buffers of the calls aimed at it. */
};

struct mqt_collective {
    MQT_MEMBERS(MQT_COLLECTIVE_RECORD)
};

struct mqt_communicator {
    MQT_MEMBERS(MQT_COMMUNICATOR)
    int32_t peer_count; /* The size of the group that messages go to. */
    bool remembered;    /* Freed, and still listed as one of the latest. */
    uint64_t order;
    uint64_t journaled, digest; /* How many of its collectives the check has taken, and a hash of them. */
    struct mqt_table peer_table, partner_table, channels;
    bool has_all_channels_made;          /* The check had no room for more. */
    bool is_unordered;                   /* The check cannot tell which receive took which message. */
    struct mqt_group *access, *exposure; /* A window's latest epochs. */
    struct mqt_amount *amounts;          /* Room for both directions of `counts`. */
    struct mqt_communicator *spare;
};

struct mqt_operation {
    MQT_MEMBERS(MQT_OPERATION)
    bool cancelling;
    bool claimed;   /* A Wait or Test is at work on it. */
    bool displaced; /* Meanwhile, another request was given its handle. */
    bool paired;    /* The receive of MPI_Isendrecv, whose status some MPIs leave unset. */
    uint64_t envelope, datatype_serial;
    struct mqt_peer *destination;
    struct mqt_operation *next; /* The other half of a send and receive, or the next spare one. */
    /* For the check. */
    struct mqt_datatype *contents;
    struct mqt_loan *loans;
    const struct mqt_thread *starter;
    uint32_t event; /* Its number in the trace, or 0. */
};

struct mqt_handle {
    MQT_MEMBERS(MQT_HANDLE)
    uint64_t serial;               /* From 1, and never used again. */
    struct mqt_datatype *contents; /* For the check. */
    struct mqt_handle *spare;
};

struct mqt_call {
    MQT_MEMBERS(MQT_CALL)
    bool failed; /* Set by a poll, and only by one. */
    int claim_count;
    struct mqt_operation *operation; /* What it started, until that ends or has a request. */
    struct mqt_thread *thread;
    struct mqt_call *outer;
    uint64_t moment;    /* Its window's `order` as it began. */
    uint64_t family;    /* For the check: that of a one-sided call's buffers. */
    uintptr_t floor;    /* Calls within this one lie below it on the stack. */
    uint64_t status[4]; /* Stands in for one that the program ignores. */
    /* Kept from call to call. */
    struct mqt_operation **claims;
    void *statuses;
    size_t claim_capacity, status_capacity;
};

/* See shortcuts.h. */
struct mqt_shortcut {
    uint64_t generation;
    mqt_word type, comm;
    int rank;
    struct mqt_communicator *communicator;
    struct mqt_peer *peer;
    struct mqt_call call; /* It keeps its operation between calls, unpublished. */
};

struct mqt_thread {
    MQT_MEMBERS(MQT_THREAD)
    uint64_t stamp;
    struct mqt_call *inside;
    uintptr_t user_start, user_size; /* The code that called last, if it was the user's. */
    struct mqt_path *paths;
    struct mqt_shortcut shortcuts[2];
    /* Outermost calls alternate between the first two, so a failed poll stays whole until it is replaced. */
    struct mqt_call calls[MQT_DEPTH];
};

MQT_SHARED bool mqt_threaded;
MQT_SHARED int mqt_locked;
MQT_SHARED uint64_t mqt_generation; /* From 1. It rises when what a shortcut points to may have gone. */
MQT_SHARED unsigned mqt_changes;    /* Tells a dump that another thread was at work. */
MQT_SHARED uint64_t mqt_small_tag_hashes[MQT_SMALL_TAGS];

/* Makes the process record and the tables that describe the state, once. False if there is no memory. */
bool mqt_create_state(void);
/* Some calls may reach the MPI unseen, so nothing on record can be relied on. It works before MPI_Init. */
void mqt_note_unseen_calls(void);
void mqt_wait_for_lock(void);

MQT_INLINE bool mqt_try_lock(void)
{
    return !MQT_RARELY(mqt_threaded) || !__atomic_exchange_n(&mqt_locked, 1, __ATOMIC_ACQUIRE);
}

MQT_INLINE void mqt_lock(void)
{
    if (!mqt_try_lock())
        mqt_wait_for_lock();
}

MQT_INLINE void mqt_unlock(void)
{
    __atomic_store_n(&mqt_locked, 0, __ATOMIC_RELEASE);
}

MQT_INLINE void mqt_begin(struct mqt_communicator *comm)
{
    MQT_PUBLISH(comm->updating, true);
}

MQT_INLINE void mqt_end(struct mqt_communicator *comm)
{
    mqt_changes++;
    MQT_PUBLISH(comm->updating, false);
}

/* SplitMix64's step. The diagnosis computes the same for tags. */
MQT_INLINE uint64_t mqt_mix(uint64_t z)
{
    z += 0x9E3779B97F4A7C15u;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9u;
    z = (z ^ z >> 27) * 0x94D049BB133111EBu;
    return z ^ z >> 31;
}

MQT_INLINE uint64_t mqt_hash_of_tag(int tag)
{
    uint32_t number = (uint32_t)tag;
    return MQT_RARELY(number >= MQT_SMALL_TAGS) ? mqt_mix(number) : mqt_small_tag_hashes[number];
}

MQT_INLINE struct mqt_communicator *mqt_communicator_of(const struct mqt_operation *operation)
{
    return mqt_pointer(operation->communicator);
}

#endif
