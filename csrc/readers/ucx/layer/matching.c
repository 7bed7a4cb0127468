/* The two sides of tag matching: posted receives, and messages that no receive has taken. */
#include "matching.h"
#include "containers.h"
#include "layout.h"
#include "requests.h"

enum { BUCKETS = 1024, HASH_MODULUS = 1021, QUEUE_SIZE = 24, LINK_SIZE = 16, WILDCARD = -1 };

static const char offloaded[] = "the network card matches tags, and may have matched receives that UCX still "
                                "lists; run with UCX_RC_TM_ENABLE=n and UCX_DC_MLX5_TM_ENABLE=n";

static int bucket_of(uint64_t tag)
{
    return (int)(((uint32_t)tag % HASH_MODULUS) ^ ((uint32_t)(tag >> 32) % HASH_MODULUS));
}

/* Returns whether the queue is sound. `counted` grows by the receives that UCX counts as its own to match. */
static bool read_queue(struct ucx_reading *reading, uint64_t queue, int bucket, uint64_t *counted)
{
    enum { SEQUENCE_AFTER_TAG = 16 };
    uint64_t least_sequence = 0;
    struct ucx_walk walk = ucx_walk(reading->reader, queue);
    while (ucx_next_in_queue(&walk)) {
        struct ucx_operation receive;
        uint64_t request = walk.link - (uint64_t)reading->request.receive_link;
        uint64_t sequence = ucx_word(reading, request, reading->request.receive_tag + SEQUENCE_AFTER_TAG);
        uint32_t flags = ucx_request_flags(reading, request);
        if (!ucx_load_receive(reading, request, &receive) || (flags & UCX_COMPLETED))
            return false;
        if (bucket != (receive.mask == UINT64_MAX ? bucket_of(receive.tag) : WILDCARD))
            return false;
        if (sequence < least_sequence || sequence >= ucx_word(reading, reading->matching, UCX_EVER_POSTED))
            return false;
        least_sequence = sequence + 1;
        receive.record.sequence = sequence;
        receive.order = (int64_t)sequence;
        /* An element of the pool starts with the pool's address while it is in use. */
        receive.pooled = ucx_word(reading, request, -8) == reading->pool;
        receive.in_caller = !receive.pooled;
        if (flags & UCX_OFFLOADED) {
            ucx_mark(reading, MQS_RECEIVES, offloaded);
        } else {
            receive.record.state = MQ_STATE_PENDING;
            ++*counted;
        }
        if (!ucx_add_operation(reading, &receive) || !ucx_set_add(&reading->posted, request))
            return false;
    }
    return walk.whole;
}

void ucx_read_posted(struct ucx_reading *reading)
{
    uint64_t counted = 0, buckets = ucx_word(reading, reading->matching, UCX_POSTED_BUCKETS);
    if (ucx_word(reading, reading->matching, UCX_OFFLOAD_INTERFACE))
        ucx_mark(reading, MQS_RECEIVES, offloaded);
    bool sound = read_queue(reading, reading->matching + UCX_WILDCARD_QUEUE, WILDCARD, &counted);
    for (int bucket = 0; bucket < BUCKETS; bucket++)
        sound &= read_queue(reading, buckets + (uint64_t)bucket * QUEUE_SIZE, bucket, &counted);
    if (!sound || counted != ucx_unsigned(reading, reading->matching, UCX_NOW_POSTED, 4))
        ucx_mark(reading, MQS_RECEIVES, ucx_torn);
    reading->ucx->progress += ucx_word(reading, reading->matching, UCX_EVER_POSTED);
}

/* A descriptor starts with its link in a bucket. The message follows it, and starts with its tag. */
enum { ARRIVAL_LINK = 16, LENGTH = 32, HEADER_LENGTH = 36, FLAGS = 40, HEADER = 48 };
enum { EAGER = 0x2, WHOLE = 0x4, SYNCHRONOUS = 0x8, FROM_OFFLOAD = 0x10, RENDEZVOUS = 0x40 };

/* Its neighbour is the head of the tag's bucket, or a message that belongs there too. */
static bool is_in_its_bucket(const struct ucx_reading *reading, uint64_t descriptor, uint64_t tag)
{
    uint64_t buckets = ucx_word(reading, reading->matching, UCX_UNEXPECTED_BUCKETS);
    uint64_t previous = ucx_word(reading, descriptor, 0);
    if (previous - buckets < (uint64_t)BUCKETS * LINK_SIZE)
        return previous == buckets + (uint64_t)bucket_of(tag) * LINK_SIZE;
    return bucket_of(ucx_word(reading, previous, HEADER)) == bucket_of(tag);
}

static bool load_rendezvous(const struct ucx_reading *reading, uint64_t descriptor,
                            struct mq_operation *record)
{
    enum { REQUEST_ID = 16, SIZE = 32, HEADER_SIZE = 41 };
    record->protocol = MQ_PROTOCOL_RENDEZVOUS;
    record->transfer = ucx_word(reading, descriptor, HEADER + REQUEST_ID);
    record->bytes = ucx_word(reading, descriptor, HEADER + SIZE);
    return ucx_unsigned(reading, descriptor, HEADER_LENGTH, 4) == HEADER_SIZE;
}

/* After the tag, the first of several fragments has the total length and a message id.
 * A synchronous message then has the sender's ids for its endpoint and its request. */
static bool load_eager(const struct ucx_reading *reading, uint64_t descriptor, uint64_t flags,
                       struct mq_operation *record)
{
    uint64_t length = ucx_unsigned(reading, descriptor, LENGTH, 4);
    uint64_t header_length = ucx_unsigned(reading, descriptor, HEADER_LENGTH, 4);
    int expected_length = 8 + (flags & WHOLE ? 0 : 16) + (flags & SYNCHRONOUS ? 16 : 0);
    if (length < header_length || (!(flags & FROM_OFFLOAD) && header_length != (uint64_t)expected_length))
        return false;
    uint64_t present = length - header_length;
    record->protocol = MQ_PROTOCOL_EAGER;
    record->bytes = flags & WHOLE ? present : ucx_word(reading, descriptor, HEADER + 8);
    if (present && present == record->bytes) {
        record->buffer = descriptor + HEADER + header_length;
        record->system_buffer = true;
    }
    if (flags & SYNCHRONOUS)
        record->mode = MQ_MODE_SYNCHRONOUS;
    if ((flags & SYNCHRONOUS) && !(flags & FROM_OFFLOAD))
        record->transfer = ucx_word(reading, descriptor, HEADER + expected_length - 8);
    return record->bytes >= present;
}

static bool load_message(const struct ucx_reading *reading, uint64_t descriptor,
                         struct ucx_operation *message)
{
    uint64_t faults = reading->reader->faults, flags = ucx_unsigned(reading, descriptor, FLAGS, 2);
    *message = (struct ucx_operation){.queue = MQS_UNEXPECTED, .record = MQ_BLANK_OPERATION};
    message->has_tag = true;
    message->tag = ucx_word(reading, descriptor, HEADER);
    message->mask = UINT64_MAX;
    message->record.state = MQ_STATE_PENDING;
    message->record.waited_on = false;
    bool sound = flags & RENDEZVOUS
                     ? load_rendezvous(reading, descriptor, &message->record)
                     : (flags & EAGER) && load_eager(reading, descriptor, flags, &message->record);
    return sound && message->record.bytes <= INT64_MAX &&
           is_in_its_bucket(reading, descriptor, message->tag) && reading->reader->faults == faults;
}

void ucx_read_unexpected(struct ucx_reading *reading)
{
    struct ucx_walk walk = ucx_walk(reading->reader, reading->matching + UCX_UNEXPECTED_LIST);
    while (ucx_next_in_list(&walk)) {
        struct ucx_operation message;
        if (!load_message(reading, walk.link - ARRIVAL_LINK, &message) ||
            !ucx_add_operation(reading, &message))
            break;
    }
    if (!walk.whole)
        ucx_mark(reading, MQS_UNEXPECTED, ucx_torn);
    /* A receive that finds its message here is counted nowhere else. */
    reading->ucx->progress -= walk.steps;
}
