/* From ranks in a communicator or a group to world ranks, and back. */
#ifndef MPIQUEUES_MPICH_GROUPS_H
#define MPIQUEUES_MPICH_GROUPS_H

#include "mpich.h"

/* Besides world ranks, these are returned. */
enum { MPICH_FOREIGN = -1, MPICH_NO_RANK = -2 };

/* MPICH's several ways to list the members of a group. */
struct mpich_map {
    enum {
        MPICH_MAP_UNREADABLE,
        MPICH_MAP_STRIDED,
        MPICH_MAP_FOREIGN,     /* All belong to another job. */
        MPICH_MAP_INTS,        /* A table of world ranks. */
        MPICH_MAP_PAIRS,       /* A table of ints: the job, which is 0 for this one, and the rank in it. */
        MPICH_MAP_WORDS,       /* A table of 64-bit ids. Those of other jobs lie past the world's. */
        MPICH_MAP_CONNECTIONS, /* A table of pointers to ch3's connections. */
    } kind;
    int32_t size, entry_size;
    int64_t offset, stride, block;
    uint64_t table;
};

/* Finds where communicators keep their maps. False if MPI_COMM_WORLD's is not as it must be. */
bool mpich_find_rank_maps(struct mpich *mpich);

/* ch3's record of this job's processes. */
uint64_t mpich_ch3_job(const struct mpich *mpich);

struct mpich_map mpich_communicator_map(const struct mpich *mpich, uint64_t comm, bool is_inter, bool remote);
struct mpich_map mpich_group_map(const struct mpich *mpich, uint64_t group);

int32_t mpich_world_rank(const struct mpich *mpich, const struct mpich_map *map, int32_t rank);
int32_t mpich_rank_in(const struct mpich *mpich, const struct mpich_map *map, int32_t world_rank);

/* Puts nothing unless every member can be read. */
void mpich_put_group(const struct mpich *mpich, mq_ranks_field field, const struct mpich_map *map);

#endif
