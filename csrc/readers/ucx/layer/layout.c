/* Find a worker's parts by their shape, since configure's options move them as much as releases do. */
#include "layout.h"
#include "containers.h"
#include "reading.h"
#include <string.h>

/* UCX keeps its version only in code, but each release that changed a layout also added a function. */
int ucx_find_release(struct mq_reader *reader)
{
    static const struct {
        int release;
        const char *function;
    } additions[] = {
        {21, "ucp_device_local_mem_list_create"},
        {20, "ucp_device_counter_init"},
        {18, "ucp_proto_perf_create"},
        {16, "ucp_rkey_compare"},
        {14, "ucp_memh_pack"},
        {12, "ucp_worker_address_query"},
    };
    for (size_t i = 0; i < sizeof additions / sizeof *additions; i++)
        if (mq_symbol(reader, additions[i].function))
            return additions[i].release;
    return 0;
}

bool ucx_points_to_text(const struct ucx_reading *reading, uint64_t place, const char *text)
{
    char found[16];
    uint64_t address = ucx_word(reading, place, 0);
    return ucx_may_be_pointer(address & ~UINT64_C(7)) &&
           strcmp(mq_read_text(reading->reader, address, found, sizeof found), text) == 0;
}

static int name_in_pool(const struct ucx_reading *reading)
{
    return reading->release >= 14 ? 80 : 56;
}

/* A pool is its free list and a pointer to its data, which holds its name. */
bool ucx_is_pool(const struct ucx_reading *reading, uint64_t place, const char *name)
{
    uint64_t data = ucx_word(reading, place, 8);
    return ucx_may_be_pointer(data) &&
           ucx_points_to_text(reading, data + (uint64_t)name_in_pool(reading), name);
}

static bool find_pool(struct ucx_reading *reading)
{
    enum { LAST_PLACE = 512, CONTEXT_BEFORE_POOL = 32, MAX_ELEMENT = 65536 };
    const struct ucx_worker *worker = reading->worker;
    for (int offset = CONTEXT_BEFORE_POOL; offset < LAST_PLACE; offset += 8) {
        if (ucx_word(reading, worker->address, offset - CONTEXT_BEFORE_POOL) != worker->context)
            continue;
        uint64_t data = ucx_word(reading, worker->address, offset + 8);
        uint64_t size = ucx_word(reading, data, 0), alignment = ucx_word(reading, data, 8);
        if (!ucx_is_pool(reading, worker->address + (uint64_t)offset, "ucp_requests") || size > MAX_ELEMENT ||
            !alignment || alignment > MAX_ELEMENT)
            continue;
        reading->pool = worker->address + (uint64_t)offset;
        reading->pool_chunks = ucx_word(reading, data, name_in_pool(reading) - 16);
        reading->pool_stride = (size + alignment - 1) / alignment * alignment;
        return true;
    }
    return false;
}

static bool is_matching(const struct ucx_reading *reading, uint64_t matching)
{
    uint64_t interfaces = ucx_word(reading, matching, UCX_INTERFACES);
    uint64_t count = ucx_unsigned(reading, matching, UCX_INTERFACE_COUNT, 4);
    uint64_t posted = ucx_word(reading, matching, UCX_POSTED_BUCKETS);
    uint64_t unexpected = ucx_word(reading, matching, UCX_UNEXPECTED_BUCKETS);
    if (!count || count > UCX_MAX_INTERFACES || !ucx_may_be_pointer(interfaces) ||
        !ucx_may_be_pointer(posted) || !ucx_may_be_pointer(unexpected))
        return false;
    uint64_t first_interface = ucx_word(reading, interfaces, 0);
    /* The rank may have stopped in the middle of changing one bucket. */
    bool has_list =
        ucx_is_linked(reading->reader, unexpected) || ucx_is_linked(reading->reader, unexpected + 16);
    return has_list && ucx_word(reading, first_interface, UCX_INTERFACE_WORKER) == reading->worker->address;
}

static bool find_matching(struct ucx_reading *reading)
{
    enum { FIRST_PLACE = 640, LAST_PLACE = 1024 }; /* After the pool. */
    for (uint64_t offset = FIRST_PLACE; offset < LAST_PLACE; offset += 8)
        if (is_matching(reading, reading->pool + offset)) {
            reading->matching = reading->pool + offset;
            return true;
        }
    return false;
}

static bool is_name(const struct ucx_reading *reading, uint64_t address, size_t size)
{
    char name[UCX_NAME_SIZE];
    size_t length = strlen(mq_read_text(reading->reader, address, name, size + 1));
    for (size_t i = 0; i < length; i++)
        if (name[i] <= ' ' || name[i] > '~')
            return false;
    return length >= 2 && length < size;
}

/* Returns the place in the context that points to its table of transports and devices, or 0. */
static uint64_t find_resources(struct ucx_reading *reading)
{
    enum { FIRST_PLACE = 48, LAST_PLACE = 1024, COUNT = 24 };
    for (uint64_t offset = FIRST_PLACE; offset < LAST_PLACE; offset += 8) {
        uint64_t place = reading->worker->context + offset, table = ucx_word(reading, place, 0);
        if (ucx_may_be_pointer(table) && ucx_unsigned(reading, place, COUNT, 1) &&
            is_name(reading, table, UCX_TRANSPORT_NAME_SIZE) &&
            is_name(reading, table + UCX_TRANSPORT_NAME_SIZE, UCX_DEVICE_NAME_SIZE)) {
            reading->resources = table;
            return place;
        }
    }
    return 0;
}

/* Assertions add 8 bytes in most releases. */
static bool is_request_size(int release, uint64_t size)
{
    uint64_t smallest = release >= 20 ? 272 : 264;
    return size == smallest || size == smallest + 8 || (release == 12 && size == 280);
}

/* An element of the pool is a word, UCX's request and the MPI's share. The context's configuration follows
 * its resources, and starts with the features, a mask, a few estimates and the size of that share. */
static int find_request_size(const struct ucx_reading *reading, uint64_t resources_place)
{
    enum { LAST_PLACE = 160, ALL_FEATURES = 0xffff, ESTIMATED_ENDPOINTS = 16 };
    int share = reading->release >= 20 ? 32 : 24;
    uint64_t element = ucx_word(reading, ucx_word(reading, reading->pool, 8), 0);
    for (uint64_t offset = 48; offset < LAST_PLACE; offset += 8) {
        uint64_t configuration = resources_place + offset, features = ucx_word(reading, configuration, 0);
        uint64_t size = element - 8 - ucx_word(reading, configuration, share);
        if (features && features <= ALL_FEATURES && ucx_word(reading, configuration, ESTIMATED_ENDPOINTS) &&
            size < element && is_request_size(reading->release, size))
            return (int)size;
    }
    return 0;
}

static struct ucx_request_layout lay_out_request(int release, int size)
{
    struct ucx_request_layout layout = {.size = size, .send_progress = size - 48, .send_link = size - 40};
    layout.send_tag = size - (release >= 20 ? 104 : 96);
    layout.send_completion_count = layout.send_tag - 16;
    layout.operation_id = release >= 21 ? 20 : release == 14 || release == 16 ? 26 : 18;
    if (release >= 16) {
        layout.receive_tag = layout.send_tag;
        layout.receive_link = layout.receive_tag - 16;
        layout.receive_worker = layout.receive_tag - 80;
        layout.receive_buffer = 56;
        layout.receive_length = 40;
    } else {
        layout.receive_tag = 192;
        layout.receive_link = 24;
        layout.receive_worker = 112;
        layout.receive_buffer = 32;
        layout.receive_length = 48;
    }
    return layout;
}

/* Each of the two tables starts with five functions, for short, copied and uncopied messages. */
static void find_old_protocols(struct ucx_reading *reading)
{
    enum { IN_A_TABLE = UCX_EAGER_FUNCTIONS / 2 };
    uint64_t standard = mq_symbol(reading->reader, "ucp_tag_eager_proto");
    uint64_t synchronous = mq_symbol(reading->reader, "ucp_tag_eager_sync_proto");
    for (int i = 0; i < IN_A_TABLE; i++) {
        reading->eager_functions[i] = ucx_word(reading, standard, 8 * i);
        reading->eager_functions[IN_A_TABLE + i] = ucx_word(reading, synchronous, 8 * i);
    }
    reading->put_function = mq_symbol(reading->reader, "ucp_rndv_progress_rma_put_zcopy");
}

#define UNEXPECTED(part) part " is not as expected: an unusual build or a later release, or corrupt memory"

const char *ucx_find_layout(struct ucx_reading *reading)
{
    if (!find_pool(reading))
        return UNEXPECTED("UCX's pool of requests");
    if (!find_matching(reading))
        return UNEXPECTED("UCX's tag matching");
    uint64_t resources_place = find_resources(reading);
    if (!resources_place)
        return UNEXPECTED("UCX's table of transports");
    int size = find_request_size(reading, resources_place);
    if (!size)
        return UNEXPECTED("the size of UCX's requests");
    find_old_protocols(reading);
    reading->request = lay_out_request(reading->release, size);
    return NULL;
}
