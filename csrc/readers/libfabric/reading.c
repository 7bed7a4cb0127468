#include "reading.h"
#include <stdlib.h>

enum { CHUNKS = 1024, ITEMS_IN_A_CHUNK = 1024 };
/* Offsets in a pool, in one of its regions, and in the header that comes before each buffer. */
enum { FREE_LIST = 0, STRIDE = 16, BUFFER_COUNT = 24, REGIONS = 32, BUFFER_SIZE = 64, REGION_LENGTH = 88 };
enum { FIRST_BUFFER = 40, REGION_POOL = 64 };
enum { HEADER_REGION = 16, HEADER_INDEX = 24, HEADER_SIZE = 32 };

void ofi_read_names(const struct ofi_reading *reading, uint64_t endpoint, char provider[OFI_NAME_SIZE],
                    char device[OFI_NAME_SIZE])
{
    enum { FABRIC_PROVIDER = 112, PROVIDER_NAME = 40, LAST_PLACE_IN_DOMAIN = 160 };
    provider[0] = device[0] = '\0';
    uint64_t domain = ofi_word(reading, endpoint, OFI_ENDPOINT_DOMAIN);
    uint64_t fabric = ofi_is(reading, domain, OFI_DOMAIN) ? ofi_word(reading, domain, OFI_DOMAIN_FABRIC) : 0;
    uint64_t record = ofi_is(reading, fabric, OFI_FABRIC) ? ofi_word(reading, fabric, FABRIC_PROVIDER) : 0;
    /* The domain points to the provider too, just before its own name. */
    for (int offset = OFI_DOMAIN_SHARED_RECEIVES; record && offset <= LAST_PLACE_IN_DOMAIN; offset += 8) {
        if (ofi_word(reading, domain, offset) != record)
            continue;
        mq_read_text(reading->reader, ofi_word(reading, record, PROVIDER_NAME), provider, OFI_NAME_SIZE);
        mq_read_text(reading->reader, ofi_word(reading, domain, offset + 8), device, OFI_NAME_SIZE);
    }
}

uint64_t ofi_capacity(const struct ofi_reading *reading, uint64_t pieces, uint64_t count)
{
    enum { MOST_PIECES = 16, PIECE = 16, LENGTH = 8 };
    uint64_t bytes = 0;
    if (count > MOST_PIECES)
        return MQ_UNKNOWN_WIDE;
    for (int i = 0; i < (int)count; i++)
        bytes += ofi_word(reading, pieces, PIECE * i + LENGTH);
    return bytes;
}

bool ofi_add_operation(struct ofi_reading *reading, const struct ofi_operation *operation)
{
    struct ofi *ofi = reading->ofi;
    struct ofi_operation *all = mq_grow(ofi->operations, ofi->operation_count, &ofi->operation_capacity,
                                        sizeof *all, MQSX_MAX_OPERATIONS);
    if (!all) {
        ofi->incomplete[operation->queue] =
            "there are more operations than the limit of 1,000,000, or than memory allows";
        return false;
    }
    ofi->operations = all;
    struct ofi_operation *added = &all[ofi->operation_count++];
    *added = *operation;
    if (added->bytes > INT64_MAX)
        added->bytes = MQ_UNKNOWN_WIDE;
    if (!added->order) /* Its list is in order, and it has no number. */
        added->order = (int64_t)ofi->operation_count;
    return true;
}

bool ofi_add_connection(struct ofi_reading *reading, const struct ofi_connection *connection)
{
    struct ofi *ofi = reading->ofi;
    struct ofi_connection *all = mq_grow(ofi->connections, ofi->connection_count, &ofi->connection_capacity,
                                         sizeof *all, OFI_MAX_ADDRESSES);
    if (!all)
        return false;
    ofi->connections = all;
    all[ofi->connection_count++] = *connection;
    return true;
}

void ofi_mark_torn(struct ofi_reading *reading, int queue)
{
    if (!reading->ofi->incomplete[queue])
        reading->ofi->incomplete[queue] = "libfabric's structures are not as expected: the rank was changing "
                                          "them, or its memory is corrupt "
                                          "or missing; look again";
}

/* Takes back what a visitor made of an item that could not be read whole. */
static bool visit_whole(struct ofi_reading *reading, ofi_visitor *visit, uint64_t item, void *context)
{
    uint64_t faults = reading->reader->faults;
    size_t count = reading->ofi->operation_count;
    bool is_sound = visit(reading, item, context);
    if (reading->reader->faults != faults)
        reading->ofi->operation_count = count;
    return is_sound && reading->reader->faults == faults;
}

/* It has a head and a tail. A loop is found when the walk meets a marker that it leaves at each power of two.
 */
bool ofi_walk_single_list(struct ofi_reading *reading, uint64_t list, ofi_visitor *visit, void *context)
{
    uint64_t faults = reading->reader->faults;
    uint64_t item = ofi_word(reading, list, 0), tail = ofi_word(reading, list, 8), marker = 0;
    if (!item)
        return !tail && reading->reader->faults == faults;
    for (size_t count = 1; item && item != marker && count <= MQSX_MAX_OPERATIONS; count++) {
        if (!visit_whole(reading, visit, item, context))
            return false;
        if (item == tail)
            return true;
        if ((count & (count - 1)) == 0)
            marker = item;
        item = ofi_word(reading, item, 0);
    }
    return false;
}

/* Each item must point back to the one before it, so none is visited twice. */
bool ofi_walk_double_list(struct ofi_reading *reading, uint64_t list, ofi_visitor *visit, void *context)
{
    uint64_t item = list;
    for (size_t count = 0; count <= MQSX_MAX_OPERATIONS; count++) {
        uint64_t next = ofi_word(reading, item, 0);
        if (!next || ofi_word(reading, next, 8) != item)
            return false;
        if (next == list)
            return true;
        if (!visit_whole(reading, visit, next, context))
            return false;
        item = next;
    }
    return false;
}

uint64_t ofi_array_item_size(const struct ofi_reading *reading, uint64_t array)
{
    return ofi_word(reading, array, 8 * CHUNKS);
}

bool ofi_walk_by_address(struct ofi_reading *reading, uint64_t array, int list_offset, ofi_visitor *visit)
{
    uint64_t faults = reading->reader->faults, item_size = ofi_array_item_size(reading, array);
    bool is_whole = true;
    for (uint64_t first = 0; first < reading->address_limit; first += ITEMS_IN_A_CHUNK) {
        uint64_t chunk = ofi_word(reading, array, (int)(8 * first / ITEMS_IN_A_CHUNK));
        for (uint64_t index = 0; chunk && index < ITEMS_IN_A_CHUNK; index++) {
            uint64_t address = first + index, list = chunk + index * item_size + (uint64_t)list_offset;
            if (address == reading->address_limit || mq_exhausted(reading->reader))
                break;
            is_whole &= ofi_walk_single_list(reading, list, visit, &address);
        }
    }
    return is_whole && reading->reader->faults == faults && !mq_exhausted(reading->reader);
}

uint64_t ofi_pool_buffer_size(const struct ofi_reading *reading, uint64_t pool)
{
    enum { MOST_PADDING = 64, LARGEST_BUFFER = 1 << 30 };
    if (!pool || pool % 8)
        return 0;
    uint64_t size = ofi_word(reading, pool, BUFFER_SIZE), length = ofi_word(reading, pool, REGION_LENGTH);
    uint64_t padding = ofi_word(reading, pool, STRIDE) - size - HEADER_SIZE;
    bool is_pool = size < LARGEST_BUFFER && padding < MOST_PADDING && length &&
                   ofi_word(reading, pool, BUFFER_COUNT) % length == 0;
    return is_pool ? size : 0;
}

int ofi_find_pool(const struct ofi_reading *reading, uint64_t object, int end, uint64_t buffer_size)
{
    for (int offset = 8; offset < end; offset += 8)
        if (ofi_pool_buffer_size(reading, ofi_word(reading, object, offset)) == buffer_size)
            return offset;
    return 0;
}

/* The buffer with this index, or 0 if its region or its header does not agree. */
static uint64_t buffer_at(const struct ofi_reading *reading, uint64_t pool, uint64_t index)
{
    uint64_t length = ofi_word(reading, pool, REGION_LENGTH);
    if (!length)
        return 0;
    uint64_t region = ofi_word(reading, ofi_word(reading, pool, REGIONS) + 8 * (index / length), 0);
    uint64_t buffer =
        ofi_word(reading, region, FIRST_BUFFER) + index % length * ofi_word(reading, pool, STRIDE);
    bool agrees = ofi_word(reading, region, REGION_POOL) == pool &&
                  ofi_word(reading, buffer - HEADER_SIZE, HEADER_REGION) == region &&
                  ofi_word(reading, buffer - HEADER_SIZE, HEADER_INDEX) == index;
    return agrees ? buffer : 0;
}

/* Notes the freed buffers, and returns how many have ever been used, or -1. The free list goes on to
 * thousands that have not, each on a page of its own, and those are left unread. */
static int64_t find_freed(const struct ofi_reading *reading, uint64_t pool,
                          const struct ofi_pool_visitor *visitor, bool *is_freed, uint64_t count)
{
    uint64_t tail = ofi_word(reading, pool, FREE_LIST + 8);
    for (uint64_t header = ofi_word(reading, pool, FREE_LIST); header;
         header = ofi_word(reading, header, 0)) {
        uint64_t index = ofi_word(reading, header, HEADER_INDEX);
        if (index >= count || is_freed[index] || buffer_at(reading, pool, index) != header + HEADER_SIZE)
            return -1;
        if (!visitor->was_used(reading, header + HEADER_SIZE))
            return (int64_t)index;
        is_freed[index] = true;
        if (header == tail)
            return (int64_t)count;
    }
    return tail ? -1 : (int64_t)count;
}

bool ofi_walk_pool(struct ofi_reading *reading, uint64_t pool, const struct ofi_pool_visitor *visitor,
                   void *context)
{
    uint64_t faults = reading->reader->faults, count = ofi_word(reading, pool, BUFFER_COUNT);
    bool *is_freed = count <= MQSX_MAX_OPERATIONS ? calloc(count + 1, sizeof *is_freed) : NULL;
    int64_t used = is_freed ? find_freed(reading, pool, visitor, is_freed, count) : -1;
    bool is_whole = used >= 0 && reading->reader->faults == faults;
    for (int64_t index = 0; is_whole && index < used; index++) {
        ofi_visitor *visit = is_freed[index] ? visitor->freed : visitor->in_use;
        uint64_t buffer = visit ? buffer_at(reading, pool, (uint64_t)index) : 0;
        is_whole = !visit || (buffer && visit_whole(reading, visit, buffer, context));
    }
    free(is_freed);
    return is_whole;
}
