#include "pools.h"
#include "search.h"

enum { FIRST_FREE = 0, BLOCKS = 16, BLOCK_COUNT = 24, OBJECTS_PER_BLOCK = 28 };
enum { MAX_BLOCKS = 8192, MAX_PER_BLOCK = 4096, USUAL_PER_BLOCK = 1024 };
enum { INDEX_MASK = (1 << 26) - 1 };

/* Offsets in MPIR_Object_alloc_t, and its size. The object's size follows the kind. */
struct pool_layout {
    int kind, direct, size;
};

static struct pool_layout layout_of(const struct mpich *mpich)
{
    if (mpich->series == MPICH_3_4)
        return (struct pool_layout){.kind = 28, .direct = 40, .size = 64};
    return (struct pool_layout){.kind = mpich->series >= MPICH_4_3 ? 40 : 36,
                                .direct = 48,
                                .size = mpich->series >= MPICH_5_0 ? 128 : 136};
}

bool mpich_load_pool(const struct mpich *mpich, uint64_t address, enum mpich_kind kind,
                     struct mpich_pool *pool)
{
    struct pool_layout layout = layout_of(mpich);
    if (mpich_int(mpich, address, layout.kind) != (int32_t)kind)
        return false;
    uint64_t faults = mpich->reader->faults;
    *pool = (struct mpich_pool){
        .first_free = mpich_word(mpich, address, FIRST_FREE),
        .direct = mpich_word(mpich, address, layout.direct),
        .blocks = mpich_word(mpich, address, BLOCKS),
        .object_size = mpich_int(mpich, address, layout.kind + 4),
        .direct_count = mpich_int(mpich, address, layout.direct + 8),
        .block_count = mpich_int(mpich, address, BLOCK_COUNT),
        .objects_per_block = USUAL_PER_BLOCK,
        .in_use = -1,
    };
    if (mpich->series >= MPICH_4_3 && pool->block_count > 0)
        pool->objects_per_block = mpich_int(mpich, address, OBJECTS_PER_BLOCK);
    if (mpich->series >= MPICH_4_0) /* The capacity and the number that are free come before the kind. */
        pool->in_use =
            (int64_t)mpich_int(mpich, address, layout.kind - 8) - mpich_int(mpich, address, layout.kind - 4);
    return mpich->reader->faults == faults && pool->object_size >= 16 && pool->object_size <= 1 << 16 &&
           pool->object_size % 8 == 0 && pool->direct_count >= 0 && pool->direct_count <= MAX_PER_BLOCK &&
           pool->block_count >= 0 && pool->block_count <= MAX_BLOCKS && pool->objects_per_block > 0 &&
           pool->objects_per_block <= MAX_PER_BLOCK;
}

int64_t mpich_pool_capacity(const struct mpich_pool *pool)
{
    return pool->direct_count + (int64_t)pool->block_count * pool->objects_per_block;
}

uint64_t mpich_pool_object(const struct mpich *mpich, const struct mpich_pool *pool, int64_t number)
{
    if (number < pool->direct_count)
        return pool->direct + (uint64_t)(number * pool->object_size);
    number -= pool->direct_count;
    uint64_t block = mpich_word(mpich, pool->blocks, (int)(number / pool->objects_per_block) * 8);
    return block + (uint64_t)(number % pool->objects_per_block * pool->object_size);
}

uint64_t mpich_request_pool(const struct mpich *mpich, int number)
{
    return mpich->request_pools + (uint64_t)(number * layout_of(mpich).size);
}

/* Its static array lies in the library too, and gets its handles when the pool is first used. */
static bool is_pool(const struct mpich *mpich, uint64_t address, enum mpich_kind kind)
{
    enum { NEARBY = 1 << 26 };
    struct mpich_pool pool;
    if (!mpich_load_pool(mpich, address, kind, &pool))
        return false;
    if (kind == MPICH_DATATYPE && mpich->series >= MPICH_5_0 && !pool.direct) /* From 5.0.2 it has none. */
        return pool.object_size > MPICH_NAME_SIZE && pool.direct_count == 0;
    if (pool.direct_count == 0 || pool.direct - address + NEARBY > (uint64_t)2 * NEARBY)
        return false;
    uint32_t first = mpich_handle(mpich, pool.direct);
    return first == 0 || first == MPICH_HANDLE(MPICH_DIRECT, kind, 0);
}

#define POOL_TEST(name, kind)                                                                                \
    static bool name(const struct mpich *mpich, uint64_t address)                                            \
    {                                                                                                        \
        return is_pool(mpich, address, kind);                                                                \
    }
POOL_TEST(is_comm_pool, MPICH_COMM)
POOL_TEST(is_group_pool, MPICH_GROUP)
POOL_TEST(is_datatype_pool, MPICH_DATATYPE)
POOL_TEST(is_request_pool, MPICH_REQUEST)
POOL_TEST(is_session_pool, MPICH_SESSION)

uint64_t mpich_find_pool(struct mpich *mpich, enum mpich_kind kind)
{
    static const struct mpich_variable pools[] = {
        [MPICH_COMM] = {"communicators", "MPIR_Comm_mem", is_comm_pool, false},
        [MPICH_GROUP] = {"groups", "MPIR_Group_mem", is_group_pool, true},
        [MPICH_DATATYPE] = {"datatypes", "MPIR_Datatype_mem", is_datatype_pool, true},
        [MPICH_REQUEST] = {"requests", "MPIR_Request_mem", is_request_pool, false},
        [MPICH_SESSION] = {"sessions", "MPIR_Session_mem", is_session_pool, true},
    };
    return mpich_find_variable(mpich, &pools[kind]);
}

int64_t mpich_number_in_pool(const struct mpich_pool *pool, uint32_t handle)
{
    uint32_t index = handle & INDEX_MASK;
    if (MPICH_STORAGE(handle) == MPICH_DIRECT)
        return index;
    return pool->direct_count + (int64_t)(index >> 12) * pool->objects_per_block + (index & 0xfff);
}

/* Takes the number of its pool out of a request's handle. */
static int take_pool_number(const struct mpich *mpich, uint32_t *handle)
{
    enum { NOT_FIRST_POOL = 1 << 25 };
    int shift = mpich->series >= MPICH_4_3 ? 19 : 20;
    if (mpich->series >= MPICH_4_3 && !(*handle & NOT_FIRST_POOL))
        return 0;
    int number = (int)(*handle >> shift) % MPICH_REQUEST_POOLS;
    *handle &= ~(uint32_t)INDEX_MASK | ((1U << shift) - 1);
    return number;
}

uint64_t mpich_object_of(struct mpich *mpich, uint32_t handle)
{
    enum mpich_kind kind = MPICH_KIND(handle);
    uint32_t within_pool = handle;
    uint64_t address = 0;
    if (kind == MPICH_REQUEST)
        address = mpich_request_pool(mpich, take_pool_number(mpich, &within_pool));
    else if (kind == MPICH_COMM || kind == MPICH_GROUP || kind == MPICH_DATATYPE)
        address = mpich_find_pool(mpich, kind);
    struct mpich_pool pool;
    if (!address || MPICH_STORAGE(handle) < MPICH_DIRECT || !mpich_load_pool(mpich, address, kind, &pool))
        return 0;
    int64_t number = mpich_number_in_pool(&pool, within_pool);
    if (number >= mpich_pool_capacity(&pool))
        return 0;
    uint64_t object = mpich_pool_object(mpich, &pool, number);
    return mpich_handle(mpich, object) == handle ? object : 0;
}
