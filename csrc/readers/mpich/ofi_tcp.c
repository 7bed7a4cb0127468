#include "ofi_tcp.h"
#include "addresses.h"
#include "search.h"

/* Each of libfabric's objects starts with its class. */
enum { CLASS_ENDPOINT = 3, CLASS_SHARED_RECEIVES = 6, MAX_ENDPOINT_SIZE = 1024 };
/* Offsets in the shared receive context. It has two arrays by the sender's address, each a table of chunks.
 */
enum { WILDCARDS = 104, RECEIVES_BY_SENDER = 120, SAVED_BY_SENDER = 8328, OWNER = 16568 };
enum { CHUNKS = 1024, ITEMS_IN_A_CHUNK = 1024, ITEM_SIZE = 8 * CHUNKS };
enum { RECEIVES_ITEM = 16, SAVED_ITEM = 40, SAVED_LIST = 16 };
/* Offsets in an entry. A saved message's header follows. */
enum { NEXT = 0, PIECES = 16, FIRST_SIZE = 32, NUMBER = 128, MATCH = 136, IGNORED = 144, REQUEST = 176 };
enum {
    VERSION = 192,
    KNOWN_VERSION = 3,
    OPCODE = 193,
    HEADER_SIZE = 198,
    TOTAL_SIZE = 200,
    WHOLE_MESSAGE = 1
};
/* From the bottom, MPICH's match bits are the tag, the context and its protocol. */
enum { TAG_BITS = 31, CONTEXT_BITS = 20, SYNCHRONOUS = 8, ANNOUNCED = 16 };

/* What is done with each entry of a list, given the world rank of its sender. */
typedef void visitor(struct mpich *mpich, struct mpich_snapshot *snapshot, uint64_t entry, mq_small sender);

static uint64_t receive_context_of(const struct mpich *mpich, uint64_t endpoint)
{
    if (!endpoint || endpoint % 8 || mpich_word(mpich, endpoint, 0) != CLASS_ENDPOINT)
        return 0;
    for (int offset = 0; offset < MAX_ENDPOINT_SIZE; offset += 8) {
        uint64_t context = mpich_word(mpich, endpoint, offset);
        if (context && context % 8 == 0 && mpich_word(mpich, context, 0) == CLASS_SHARED_RECEIVES &&
            mpich_word(mpich, context, OWNER) == endpoint &&
            mpich_word(mpich, context, RECEIVES_BY_SENDER + ITEM_SIZE) == RECEIVES_ITEM &&
            mpich_word(mpich, context, SAVED_BY_SENDER + ITEM_SIZE) == SAVED_ITEM)
            return context;
    }
    return 0;
}

static bool is_endpoint_pointer(const struct mpich *mpich, uint64_t address)
{
    return receive_context_of(mpich, mpich_word(mpich, address, 0)) != 0;
}

static int32_t context_in(uint64_t match)
{
    return (int32_t)(match >> TAG_BITS & ((1U << CONTEXT_BITS) - 1));
}

static int32_t tag_in(uint64_t match)
{
    return (int32_t)(match & INT32_MAX);
}

static uint64_t protocol_in(uint64_t match)
{
    return match >> (TAG_BITS + CONTEXT_BITS);
}

static uint64_t capacity_of(const struct mpich *mpich, uint64_t posted)
{
    enum { MOST_PIECES = 4, PIECE = 16 };
    uint64_t pieces = mpich_word(mpich, posted, PIECES), bytes = 0;
    if (pieces > MOST_PIECES)
        return MQ_UNKNOWN_WIDE;
    for (int i = 0; i < (int)pieces; i++)
        bytes += mpich_word(mpich, posted, FIRST_SIZE + PIECE * i);
    return bytes;
}

/* MPICH also posts receives that no request stands for, such as for acknowledgements. */
static void take_receive(struct mpich *mpich, struct mpich_snapshot *snapshot, uint64_t posted,
                         mq_small sender)
{
    uint64_t faults = mpich->reader->faults;
    uint64_t request = mpich_word(mpich, posted, REQUEST) - (uint64_t)mpich->request.device;
    uint64_t match = mpich_word(mpich, posted, MATCH), ignored = mpich_word(mpich, posted, IGNORED);
    int64_t number = (int64_t)(mpich_word(mpich, posted, NUMBER) & INT64_MAX);
    uint64_t bytes = capacity_of(mpich, posted);
    struct mpich_entry *entry = mpich_entry_of(snapshot, request);
    if (!entry || !entry->is_in_netmod || entry->queue != MQS_RECEIVES || mpich->reader->faults != faults)
        return;
    if (!entry->twin && (entry->context != context_in(match) || protocol_in(match)))
        return;
    entry->is_found = true;
    entry->order = number;
    entry->operation.state = MQ_STATE_PENDING;
    entry->operation.tag = ignored & 1 ? MQ_ANY : tag_in(match);
    entry->operation.world_peer = sender;
    if (entry->operation.bytes == MQ_UNKNOWN_WIDE &&
        bytes <= INT64_MAX) /* Before 4.3, MPICH keeps no count. */
        entry->operation.bytes = bytes;
    if (sender == MQ_ANY)
        entry->operation.peer = MQ_ANY;
}

static void add_message(struct mpich *mpich, struct mpich_snapshot *snapshot, uint64_t saved, mq_small sender)
{
    uint64_t faults = mpich->reader->faults;
    uint64_t match = mpich_word(mpich, saved, MATCH), protocol = protocol_in(match);
    uint64_t bytes =
        mpich_word(mpich, saved, TOTAL_SIZE) - mq_read_unsigned(mpich->reader, saved + HEADER_SIZE, 1);
    bool is_whole =
        mq_read_unsigned(mpich->reader, saved + OPCODE, 1) == WHOLE_MESSAGE && !(protocol & ANNOUNCED);
    /* A debugging build has the header further on. */
    bool has_header = mq_read_unsigned(mpich->reader, saved + VERSION, 1) == KNOWN_VERSION;
    /* MPI_Mprobe leaves the message in the list, with the request that has claimed it. */
    bool is_taken = mpich_word(mpich, saved, REQUEST) != 0;
    bool is_internal = protocol & ~(uint64_t)(SYNCHRONOUS | ANNOUNCED);
    if (!has_header || is_taken || is_internal || mpich->reader->faults != faults)
        return;
    struct mpich_entry entry = MPICH_BLANK_ENTRY;
    entry.queue = MQS_UNEXPECTED;
    entry.context = context_in(match);
    entry.order = (int64_t)snapshot->entry_count;
    entry.operation.state = MQ_STATE_PENDING;
    entry.operation.tag = tag_in(match);
    entry.operation.world_peer = sender;
    entry.operation.protocol = is_whole ? MQ_PROTOCOL_EAGER : MQ_PROTOCOL_RENDEZVOUS;
    if (is_whole && bytes <= INT64_MAX)
        entry.operation.bytes = bytes;
    if (protocol == SYNCHRONOUS)
        entry.operation.mode = MQ_MODE_SYNCHRONOUS;
    mpich_add_entry(snapshot, &entry);
}

/* A list has a head and a tail. One that is in a loop is found when the walk meets a marker that it leaves at
 * each power of two. */
static void walk(struct mpich *mpich, struct mpich_snapshot *snapshot, uint64_t list, mq_small sender,
                 visitor *visit)
{
    uint64_t entry = mpich_word(mpich, list, 0), tail = mpich_word(mpich, list, 8), marker = 0;
    for (size_t count = 1; entry && entry != marker && count <= MQSX_MAX_OPERATIONS; count++) {
        visit(mpich, snapshot, entry, sender);
        if (entry == tail || mq_exhausted(mpich->reader))
            return;
        if ((count & (count - 1)) == 0)
            marker = entry;
        entry = mpich_word(mpich, entry, NEXT);
    }
}

static void walk_by_sender(struct mpich *mpich, struct mpich_snapshot *snapshot, uint64_t array,
                           int item_size, int list_offset, visitor *visit)
{
    for (int32_t address = 0; address < mpich->world_size && address < CHUNKS * ITEMS_IN_A_CHUNK; address++) {
        uint64_t chunk = mpich_word(mpich, array, 8 * (address / ITEMS_IN_A_CHUNK));
        uint64_t list = chunk + (uint64_t)(address % ITEMS_IN_A_CHUNK * item_size + list_offset);
        if (chunk && !mq_exhausted(mpich->reader) && mpich_word(mpich, list, 0))
            walk(mpich, snapshot, list, mpich_rank_at_ofi_address(mpich, address), visit);
    }
}

void mpich_read_ofi_tcp(struct mpich *mpich, struct mpich_snapshot *snapshot)
{
    static const struct mpich_variable endpoint = {"ofi-endpoint", NULL, is_endpoint_pointer, true};
    bool has_usual_tags = mpich->tag_bits >= TAG_BITS - 1;
    if (!has_usual_tags || mpich->phase != MQ_PHASE_RUNNING)
        return;
    uint64_t pointer = mpich_find_variable(mpich, &endpoint);
    uint64_t context = pointer ? receive_context_of(mpich, mpich_word(mpich, pointer, 0)) : 0;
    if (!context)
        return;
    walk(mpich, snapshot, context + WILDCARDS, MQ_ANY, take_receive);
    walk_by_sender(mpich, snapshot, context + RECEIVES_BY_SENDER, RECEIVES_ITEM, 0, take_receive);
    walk_by_sender(mpich, snapshot, context + SAVED_BY_SENDER, SAVED_ITEM, SAVED_LIST, add_message);
}
