/* What is known of one MPICH process. Only 64-bit little-endian builds are read. */
#ifndef MPIQUEUES_MPICH_H
#define MPIQUEUES_MPICH_H

#include "provider.h"

#define MPICH_TRACK "start the job as `mpirun ... mpiqueues track PROGRAM`"

/* The release series whose structures a build has. */
enum mpich_series { MPICH_3_4, MPICH_4_0, MPICH_4_1, MPICH_4_2, MPICH_4_3, MPICH_5_0 };

/* A handle's top two bits say how its object is stored, and the next four what it is. */
enum { MPICH_BUILTIN = 1, MPICH_DIRECT = 2, MPICH_INDIRECT = 3 };
enum mpich_kind {
    MPICH_COMM = 1,
    MPICH_GROUP = 2,
    MPICH_DATATYPE = 3,
    MPICH_REQUEST = 11,
    MPICH_CONNECTION = 12,
    MPICH_SESSION = 14,
};
#define MPICH_HANDLE(storage, kind, index) ((uint32_t)(storage) << 30 | (uint32_t)(kind) << 26 | (index))
#define MPICH_STORAGE(handle) ((uint32_t)(handle) >> 30)
#define MPICH_KIND(handle) ((uint32_t)(handle) >> 26 & 0xf)

/* Every object starts with its handle and its count of references. */
enum { MPICH_REFERENCES = 4 };
enum { MPICH_ANY_SOURCE = -2, MPICH_PROC_NULL = -1, MPICH_ANY_TAG = -1 };
enum { MPICH_NAME_SIZE = 128 };

struct mpich_segment {
    uint64_t start, end;
    bool writable, executable;
};

/* Offsets in MPIR_Comm. */
struct mpich_comm_layout {
    int context_size, send_context, receive_context, rank, local_size, remote_size, kind, name;
    int local_map, remote_map; /* An intracommunicator uses only one, which depends on the device. */
};

/* Offsets in MPIR_Request. Those that a build lacks are 0. */
struct mpich_request_layout {
    int comm, status, real_request, next;
    int device; /* ch3's own fields, or the union of ch4's. */
    int is_local, partner, type, active_message;
};

struct mpich_datatypes {
    uint64_t predefined; /* The array of them. */
    int object_size;
    /* The one that was last looked up. */
    uint32_t handle, name;
    uint64_t size;
};

struct mpich {
    struct mq_provider *provider;
    struct mq_reader *reader;

    /* The build. */
    char name[48];
    enum mpich_series series;
    bool is_ch3, has_ucx, has_ofi, has_shared_memory;
    uint64_t anchor; /* A symbol in the library. What a search finds is remembered as an offset from it. */
    struct mpich_segment segments[16];
    int segment_count; /* -1 until a search needs them. */
    struct mpich_comm_layout comm;
    struct mpich_request_layout request;
    int comm_size, request_size;

    /* Its variables. */
    uint64_t comm_pool, request_pools, process, world;
    struct mpich_datatypes datatypes;

    unsigned phase; /* MQ_PHASE_..., or MQ_UNKNOWN. */
    bool has_world; /* The next four are known. */
    int32_t world_rank, world_size, node_count, tag_bits;
    bool has_layout; /* Communicators and requests can be read. */

    struct mpich_snapshot *snapshot; /* Null until the queues are asked for. */
};

static inline int32_t mpich_int(const struct mpich *mpich, uint64_t object, int offset)
{
    return mq_read_int(mpich->reader, object + (uint64_t)offset);
}

static inline uint64_t mpich_word(const struct mpich *mpich, uint64_t object, int offset)
{
    return mq_read_unsigned(mpich->reader, object + (uint64_t)offset, 8);
}

static inline uint32_t mpich_handle(const struct mpich *mpich, uint64_t object)
{
    return (uint32_t)mpich_int(mpich, object, 0);
}

#endif
