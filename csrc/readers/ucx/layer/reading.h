/* What the parts of the UCX layer share. Only 64-bit builds are read, so offsets are plain numbers. */
#ifndef MPIQUEUES_UCX_READING_H
#define MPIQUEUES_UCX_READING_H

#include "set.h"
#include "workers.h"

/* Where a request's members are. The others stand still; see requests.c. */
struct ucx_request_layout {
    int size;
    int send_tag, send_completion_count, send_progress, send_link, operation_id;
    int receive_link, receive_buffer, receive_length, receive_worker, receive_tag;
};

enum { UCX_EAGER_FUNCTIONS = 10 };

/* The reading of one worker. */
struct ucx_reading {
    struct mq_reader *reader;
    struct ucx *ucx;
    struct ucx_worker *worker;
    int release; /* The 16 of 1.16: the latest release with a change of layout that this build has. */
    struct ucx_request_layout request;
    uint64_t pool, matching, resources;
    uint64_t eager_functions[UCX_EAGER_FUNCTIONS], put_function; /* Of the old protocols. */
    uint64_t pool_chunks, pool_stride;
    struct ucx_set posted;  /* The receives in the matching queues. */
    struct ucx_set waiting; /* The requests in a transport's queue. */
};

extern const char ucx_torn[];

/* Notes the request that owns `link` as waiting on a lane, if it is one of the endpoint's. */
void ucx_note_waiting(struct ucx_reading *reading, uint64_t endpoint, struct ucx_lane *lane, uint64_t link);
/* Does so for each element of a queue. Returns whether it saw them all. */
bool ucx_note_waiting_queue(struct ucx_reading *reading, uint64_t endpoint, struct ucx_lane *lane,
                            uint64_t queue);
/* Likewise for an arbiter's group: a circle, of which `group` points to the last element. */
enum { UCX_NEXT_IN_GROUP = 16 };
bool ucx_note_waiting_group(struct ucx_reading *reading, uint64_t endpoint, struct ucx_lane *lane,
                            uint64_t group);

/* At the limit, marks the queue and returns false. */
bool ucx_add_operation(struct ucx_reading *reading, const struct ucx_operation *operation);
void ucx_mark(struct ucx_reading *reading, int queue, const char *reason);

enum { UCX_REQUEST_FLAGS = 4, UCX_REQUEST_ID = 8, UCX_SEND_ENDPOINT = 24, UCX_SEND_LIST = 64 };
enum {
    UCX_COMPLETED = 0x1,
    UCX_RELEASED = 0x2,
    UCX_NEW_PROTOCOL = 0x4,
    UCX_SYNC_ACKNOWLEDGED = 0x20,
    UCX_HAS_CALLBACK = 0x40,
    UCX_SYNC = 0x100,
    UCX_OFFLOADED = 0x400,
    UCX_OLD_TAG_SEND = 0x4000,
    UCX_TAG_RECEIVE = 0x20000,
};

static inline uint64_t ucx_word(const struct ucx_reading *reading, uint64_t object, int offset)
{
    return mq_read_word(reading->reader, object + (uint64_t)offset);
}

static inline uint64_t ucx_unsigned(const struct ucx_reading *reading, uint64_t object, int offset, int size)
{
    return mq_read_unsigned(reading->reader, object + (uint64_t)offset, size);
}

static inline uint32_t ucx_request_flags(const struct ucx_reading *reading, uint64_t request)
{
    return (uint32_t)ucx_unsigned(reading, request, UCX_REQUEST_FLAGS, 4);
}

/* Spares the target a read that could only fail. On aarch64, memory tagging uses bits 56 to 59. */
static inline bool ucx_may_be_pointer(uint64_t value)
{
    return value >= 0x10000 && value % 8 == 0 && value >> 60 == 0;
}

#endif
