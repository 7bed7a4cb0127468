#include "addresses.h"
#include "../ucx/layer/ucx.h"
#include "search.h"

/* An entry starts with an endpoint for each pair of virtual interfaces, or with libfabric's addresses if
 * those take more room. How many there may be is a build option, so each usual size is tried. */
static const int address_sizes[] = {8, 24, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 64 * 64 * 8};
enum { MOST_AFTER_ADDRESSES = 16, MAX_ENTRY_SIZE = 64 * 64 * 8 + MOST_AFTER_ADDRESSES };

enum {
    RESTS = MOST_AFTER_ADDRESSES / 8 + 1,
    ENTRY_SIZES = RESTS * sizeof address_sizes / sizeof *address_sizes
};

static uint64_t entry_size_at(size_t index)
{
    return (uint64_t)address_sizes[index / RESTS] + 8 * (index % RESTS);
}

/* What a variable points to, if that could be the table. */
static uint64_t table_at(const struct mpich *mpich, uint64_t pointer)
{
    int count_offset = mpich->series >= MPICH_5_0 ? 0 : mpich->series >= MPICH_4_2 ? 4 : 8;
    uint64_t table = mpich_word(mpich, pointer, 0);
    return table && table % 8 == 0 && mpich_int(mpich, table, count_offset) == mpich->world_size ? table : 0;
}

static uint64_t endpoint_at(const struct mpich *mpich, uint64_t table, uint64_t entry_size, int32_t rank)
{
    return mpich_word(mpich, table + (uint64_t)rank * entry_size, mpich->series >= MPICH_4_2 ? 8 : 16);
}

/* How many ranks have an endpoint if entries have this size. -1 if any has something else. */
static int64_t endpoints_in(const struct mpich *mpich, uint64_t table, uint64_t entry_size)
{
    int64_t count = 0;
    uint64_t faults = mpich->reader->faults;
    for (int32_t rank = 0; rank < mpich->world_size; rank++) {
        uint64_t endpoint = endpoint_at(mpich, table, entry_size, rank);
        if (mpich->reader->faults != faults ||
            (endpoint && !ucx_find_endpoint(mpich->snapshot->worker, endpoint)))
            return -1;
        count += endpoint != 0;
    }
    return count;
}

/* The one size that gives the most endpoints, or 0. MPICH 5 leaves out those that it does not need. */
static uint64_t find_entry_size(const struct mpich *mpich, uint64_t table)
{
    uint64_t best = 0;
    int64_t most = 0;
    for (size_t i = 0; i < ENTRY_SIZES; i++) {
        uint64_t size = entry_size_at(i);
        int64_t count = endpoints_in(mpich, table, size);
        bool only_first = count == 1 && endpoint_at(mpich, table, size, 0); /* Every size agrees on it. */
        if (count > most)
            best = size;
        else if (count == most && !only_first && size != best)
            best = 0;
        most = count > most ? count : most;
    }
    return best;
}

static uint64_t entry_size_of(const struct mpich *mpich, uint64_t table)
{
    uint64_t size;
    if (mq_recall(mpich->provider, "address-size", &size) && size <= MAX_ENTRY_SIZE &&
        endpoints_in(mpich, table, size) > 0)
        return size;
    size = find_entry_size(mpich, table);
    if (size && endpoints_in(mpich, table, size) > 1)
        mq_remember(mpich->provider, "address-size", size);
    return size;
}

static bool is_table_pointer(const struct mpich *mpich, uint64_t address)
{
    uint64_t table = table_at(mpich, address);
    return table && entry_size_of(mpich, table) != 0;
}

/* MPICH connects to the ranks of its own node through UCX too, but sends to them through its shared memory.
 */
static void show_shared_memory(struct ucx_endpoint *endpoint)
{
    static const struct ucx_interface own = {.transport = "mpich-shm", .device = "memory"};
    endpoint->lanes[0] = (struct ucx_lane){.interface = &own, .queued = MQ_UNKNOWN_WIDE, .socket = -1};
    endpoint->lane_count = 1;
}

static bool is_on_this_node(const struct mpich *mpich, int32_t world_rank)
{
    enum { NODE_OF_EACH_RANK = 32 }; /* In MPIR_Process. */
    uint64_t nodes = mpich_word(mpich, mpich->process, NODE_OF_EACH_RANK), faults = mpich->reader->faults;
    return mpich_int(mpich, nodes, 4 * world_rank) == mpich_int(mpich, nodes, 4 * mpich->world_rank) &&
           mpich->reader->faults == faults;
}

void mpich_name_endpoints(struct mpich *mpich, const struct mpich_snapshot *snapshot)
{
    static const struct mpich_variable pointer = {"addresses", NULL, is_table_pointer, false};
    if (mpich->phase != MQ_PHASE_RUNNING || !snapshot->worker->endpoint_count)
        return;
    uint64_t address = mpich_find_variable(mpich, &pointer);
    if (!address)
        return;
    uint64_t table = mpich_word(mpich, address, 0), size = entry_size_of(mpich, table);
    for (int32_t rank = 0; rank < mpich->world_size; rank++) {
        struct ucx_endpoint *endpoint =
            ucx_find_endpoint(snapshot->worker, endpoint_at(mpich, table, size, rank));
        if (!endpoint)
            continue;
        endpoint->world_rank = rank;
        if (mpich->has_shared_memory && is_on_this_node(mpich, rank))
            show_shared_memory(endpoint);
    }
}

/* libfabric numbers the ranks in the order in which it was told of them. MPICH 5 starts with the rank itself.
 */
static bool holds_ofi_addresses(const struct mpich *mpich, uint64_t table, uint64_t entry_size)
{
    enum { SMALLEST_ENTRY = 32, CHECKED = 16 };
    uint64_t seen[CHECKED], faults = mpich->reader->faults;
    int32_t first = mpich->series >= MPICH_5_0 ? mpich->world_rank : 0;
    if (entry_size < SMALLEST_ENTRY || endpoint_at(mpich, table, entry_size, first) != 0)
        return false;
    /* The first ranks and the last. A multiple of the true size passes for the first, but runs off the table.
     */
    int32_t count = mpich->world_size < CHECKED ? mpich->world_size : CHECKED;
    for (int32_t i = 0; i < count; i++) {
        int32_t rank = i < count / 2 ? i : mpich->world_size - count + i;
        seen[i] = endpoint_at(mpich, table, entry_size, rank);
        if (seen[i] >= (uint64_t)mpich->world_size)
            return false;
        for (int32_t earlier = 0; earlier < i; earlier++)
            if (seen[earlier] == seen[i])
                return false;
    }
    return mpich->reader->faults == faults;
}

static int32_t rank_in_table(const struct mpich *mpich, uint64_t table, uint64_t entry_size, int32_t address)
{
    /* An address is seldom far from its rank. */
    for (int32_t step = 0; step < mpich->world_size && !mq_exhausted(mpich->reader); step++) {
        int32_t distance = step % 2 ? mpich->world_size - 1 - step / 2 : step / 2;
        int32_t rank = (int32_t)(((int64_t)address + distance) % mpich->world_size);
        uint64_t faults = mpich->reader->faults;
        if (endpoint_at(mpich, table, entry_size, rank) == (uint64_t)address &&
            mpich->reader->faults == faults)
            return rank;
    }
    return MQ_UNKNOWN_SMALL;
}

/* In a small job several sizes of entry may fit. They must then agree. */
static mq_small rank_at(const struct mpich *mpich, uint64_t pointer, int32_t address)
{
    uint64_t table = table_at(mpich, pointer);
    mq_small agreed = MQ_UNKNOWN_SMALL;
    for (size_t i = 0; table && i < ENTRY_SIZES; i++) {
        if (!holds_ofi_addresses(mpich, table, entry_size_at(i)))
            continue;
        mq_small rank = rank_in_table(mpich, table, entry_size_at(i), address);
        if (rank == MQ_UNKNOWN_SMALL || (agreed != MQ_UNKNOWN_SMALL && rank != agreed))
            return MQ_UNKNOWN_SMALL;
        agreed = rank;
    }
    return agreed;
}

static bool is_ofi_table_pointer(const struct mpich *mpich, uint64_t address)
{
    return rank_at(mpich, address, 0) != MQ_UNKNOWN_SMALL;
}

mq_small mpich_rank_at_ofi_address(struct mpich *mpich, int32_t address)
{
    static const struct mpich_variable variable = {"ofi-addresses", NULL, is_ofi_table_pointer, true};
    uint64_t pointer = mpich_find_variable(mpich, &variable);
    return pointer ? rank_at(mpich, pointer, address) : MQ_UNKNOWN_SMALL;
}
