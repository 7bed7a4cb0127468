#include "groups.h"
#include <stdlib.h>

/* ch4's MPIDI_rank_map_t, until 4.3. The odd modes are for maps within this job, and read like the even. */
enum { MODE = 0, JOB = 4, SIZE = 8, OFFSET = 12, STRIDE = 16, BLOCK = 20, TABLE = 32, RANK_MAP_SIZE = 40 };
enum { DIRECT = 0, SHIFTED = 2, STRIDED = 4, BLOCKED = 6, LOOKED_UP = 8, MIXED = 10, NO_MAP = 11 };
/* ch3's table of connections, and a connection. */
enum { CONNECTION_COUNT = 8, CONNECTIONS = 16, CONNECTION_JOB = 16, CONNECTION_RANK = 24 };
/* MPIR_Group. */
enum { GROUP_SIZE = 8, GROUP_HAS_TABLE = 16, GROUP_TABLE = 24, GROUP_OFFSET = 24, GROUP_STRIDE = 32 };

static struct mpich_map strided(int32_t size, int64_t offset, int64_t stride, int64_t block)
{
    return (struct mpich_map){
        .kind = MPICH_MAP_STRIDED, .size = size, .offset = offset, .stride = stride, .block = block};
}

static struct mpich_map ch4_map(const struct mpich *mpich, uint64_t address)
{
    int32_t mode = mpich_int(mpich, address, MODE), size = mpich_int(mpich, address, SIZE);
    int32_t offset = mpich_int(mpich, address, OFFSET), stride = mpich_int(mpich, address, STRIDE);
    uint64_t table = mpich_word(mpich, address, TABLE);
    if (mode < DIRECT || mode > MIXED)
        return (struct mpich_map){0};
    if (mode == MIXED)
        return (struct mpich_map){.kind = MPICH_MAP_PAIRS, .size = size, .table = table, .entry_size = 8};
    if (mpich_int(mpich, address, JOB) != 0)
        return (struct mpich_map){.kind = MPICH_MAP_FOREIGN, .size = size};
    switch (mode & ~1) {
    case DIRECT:
        return strided(size, 0, 1, 1);
    case SHIFTED:
        return strided(size, offset, 1, 1);
    case STRIDED:
        return strided(size, offset, stride, 1);
    case BLOCKED:
        return strided(size, offset, stride, mpich_int(mpich, address, BLOCK));
    default:
        return (struct mpich_map){.kind = MPICH_MAP_INTS, .size = size, .table = table, .entry_size = 4};
    }
}

static struct mpich_map ch3_map(const struct mpich *mpich, uint64_t table)
{
    return (struct mpich_map){.kind = MPICH_MAP_CONNECTIONS,
                              .size = mpich_int(mpich, table, CONNECTION_COUNT),
                              .table = table + CONNECTIONS,
                              .entry_size = 8};
}

struct mpich_map mpich_group_map(const struct mpich *mpich, uint64_t group)
{
    if (MPICH_KIND(mpich_handle(mpich, group)) != MPICH_GROUP)
        return (struct mpich_map){0};
    struct mpich_map map = {.kind = MPICH_MAP_WORDS,
                            .size = mpich_int(mpich, group, GROUP_SIZE),
                            .table = mpich_word(mpich, group, GROUP_TABLE),
                            .entry_size = mpich->series == MPICH_3_4 || mpich->series == MPICH_5_0 ? 8 : 16};
    if (mpich->series == MPICH_3_4)
        map.kind = MPICH_MAP_INTS;
    if (mpich->series == MPICH_5_0 && !mq_read_unsigned(mpich->reader, group + GROUP_HAS_TABLE, 1))
        return strided(map.size, (int64_t)mpich_word(mpich, group, GROUP_OFFSET),
                       (int64_t)mpich_word(mpich, group, GROUP_STRIDE), 1);
    return map;
}

struct mpich_map mpich_communicator_map(const struct mpich *mpich, uint64_t comm, bool is_inter, bool remote)
{
    /* MPI_Finalize frees the maps of these two, whose members are known without them. */
    if (comm == mpich->world)
        return strided(mpich->world_size, 0, 1, 1);
    if (comm == mpich->world + (uint64_t)mpich->comm_size)
        return strided(1, mpich->world_rank, 1, 1);

    struct mpich_map map;
    if (mpich->series >= MPICH_5_0) {
        int offset = is_inter && remote ? mpich->comm.remote_map : mpich->comm.local_map;
        map = mpich_group_map(mpich, mpich_word(mpich, comm, offset));
    } else {
        int offset = is_inter && !remote ? mpich->comm.local_map : mpich->comm.remote_map;
        map = mpich->is_ch3 ? ch3_map(mpich, mpich_word(mpich, comm, offset))
                            : ch4_map(mpich, comm + (uint64_t)offset);
    }
    int32_t size =
        mpich_int(mpich, comm, is_inter && remote ? mpich->comm.remote_size : mpich->comm.local_size);
    if (mpich->is_ch3 && map.size > size) /* The first ranks of a communicator share its table. */
        map.size = size;
    return map.size == size ? map : (struct mpich_map){0};
}

static bool is_world_map(const struct mpich *mpich, int offset)
{
    if (!mpich->is_ch3) {
        uint64_t map = mpich->world + (uint64_t)offset;
        return mpich_int(mpich, map, RANK_MAP_SIZE + MODE) == NO_MAP &&
               (mpich_int(mpich, map, MODE) & ~1) == DIRECT &&
               mpich_int(mpich, map, SIZE) == mpich->world_size;
    }
    uint64_t table = mpich_word(mpich, mpich->world, offset), faults = mpich->reader->faults;
    if (!table || mpich_int(mpich, table, CONNECTION_COUNT) != mpich->world_size)
        return false;
    int32_t last = mpich->world_size - 1;
    uint64_t connection = mpich_word(mpich, table, CONNECTIONS + 8 * last);
    return MPICH_KIND(mpich_handle(mpich, connection)) == MPICH_CONNECTION &&
           mpich_int(mpich, connection, CONNECTION_RANK) == last && mpich->reader->faults == faults;
}

bool mpich_find_rank_maps(struct mpich *mpich)
{
    if (mpich->series >= MPICH_5_0)
        return true;
    int map_size = mpich->is_ch3 ? 8 : RANK_MAP_SIZE;
    for (int offset = (mpich->comm_size - 2 * map_size) & ~7; offset > mpich->comm.name; offset -= 8) {
        if (is_world_map(mpich, offset)) {
            mpich->comm.remote_map = offset;
            mpich->comm.local_map = offset + map_size;
            return true;
        }
    }
    return false;
}

uint64_t mpich_ch3_job(const struct mpich *mpich)
{
    uint64_t world_table = mpich_word(mpich, mpich->world, mpich->comm.remote_map);
    return mpich_word(mpich, mpich_word(mpich, world_table, CONNECTIONS), CONNECTION_JOB);
}

static int64_t connection_rank(const struct mpich *mpich, uint64_t connection)
{
    if (MPICH_KIND(mpich_handle(mpich, connection)) != MPICH_CONNECTION)
        return -1;
    if (mpich_word(mpich, connection, CONNECTION_JOB) != mpich_ch3_job(mpich))
        return INT64_MAX;
    return mpich_int(mpich, connection, CONNECTION_RANK);
}

/* Past the world's size for a process of another job, and negative for nonsense. */
static int64_t process_id(const struct mpich *mpich, const struct mpich_map *map, int32_t rank)
{
    uint64_t entry = map->table + (uint64_t)rank * (uint64_t)map->entry_size;
    switch (map->kind) {
    case MPICH_MAP_STRIDED:
        if (map->block < 1)
            return -1;
        return (int64_t)((uint64_t)map->offset + (uint64_t)(rank / map->block) * (uint64_t)map->stride +
                         (uint64_t)(rank % map->block));
    case MPICH_MAP_FOREIGN:
        return INT64_MAX;
    case MPICH_MAP_INTS:
        return mpich_int(mpich, entry, 0);
    case MPICH_MAP_PAIRS:
        return mpich_int(mpich, entry, 0) ? INT64_MAX : mpich_int(mpich, entry, 4);
    case MPICH_MAP_WORDS:
        return (int64_t)mpich_word(mpich, entry, 0);
    case MPICH_MAP_CONNECTIONS:
        return connection_rank(mpich, mpich_word(mpich, entry, 0));
    default:
        return -1;
    }
}

int32_t mpich_world_rank(const struct mpich *mpich, const struct mpich_map *map, int32_t rank)
{
    mpich->reader->reads++; /* A strided map needs no reading, but its size is not trusted either. */
    if (rank < 0 || rank >= map->size || mq_exhausted(mpich->reader))
        return MPICH_NO_RANK;
    uint64_t faults = mpich->reader->faults;
    int64_t id = process_id(mpich, map, rank);
    if (id < 0 || mpich->reader->faults != faults)
        return MPICH_NO_RANK;
    return id < mpich->world_size ? (int32_t)id : MPICH_FOREIGN;
}

int32_t mpich_rank_in(const struct mpich *mpich, const struct mpich_map *map, int32_t world_rank)
{
    if (world_rank < 0)
        return MPICH_NO_RANK;
    if (mpich_world_rank(mpich, map, world_rank) == world_rank)
        return world_rank;
    for (int32_t rank = 0; rank < map->size; rank++) {
        int32_t found = mpich_world_rank(mpich, map, rank);
        if (found == MPICH_NO_RANK)
            break;
        if (found == world_rank)
            return rank;
    }
    return MPICH_NO_RANK;
}

void mpich_put_group(const struct mpich *mpich, mq_ranks_field field, const struct mpich_map *map)
{
    struct mq_facts *facts = &mpich->provider->facts;
    if (map->size < 1 || map->size > MQSX_MAX_RANKS)
        return;
    int32_t first = mpich_world_rank(mpich, map, 0), last = mpich_world_rank(mpich, map, map->size - 1);
    if (map->kind == MPICH_MAP_STRIDED && map->block == 1 && map->stride == 1 && first >= 0 &&
        last >= first) {
        mq_put_ranges(facts, field);
        mq_put_item_range(facts, first, last, 1);
        mq_put_end(facts);
        return;
    }
    int32_t *ranks = malloc((size_t)map->size * sizeof *ranks), count = 0;
    while (ranks && count < map->size &&
           (ranks[count] = mpich_world_rank(mpich, map, count)) != MPICH_NO_RANK)
        count++;
    if (count == map->size)
        mq_put_ranks(facts, field, ranks, (size_t)count);
    free(ranks);
}
