/* MPICH keeps each kind of object in a pool: a static array, then blocks that it allocates. */
#ifndef MPIQUEUES_MPICH_POOLS_H
#define MPIQUEUES_MPICH_POOLS_H

#include "mpich.h"

struct mpich_pool {
    uint64_t first_free, direct, blocks;
    int32_t object_size, direct_count, block_count, objects_per_block;
    int64_t in_use; /* -1 where the pool does not count. */
};

enum { MPICH_REQUEST_POOLS = 64 };

/* The address of a kind's pool, or 0. Requests have an array of pools, which MPI_Init sets up. */
uint64_t mpich_find_pool(struct mpich *mpich, enum mpich_kind kind);
uint64_t mpich_request_pool(const struct mpich *mpich, int number);

/* False if it is unreadable, or not a pool of that kind. */
bool mpich_load_pool(const struct mpich *mpich, uint64_t address, enum mpich_kind kind,
                     struct mpich_pool *pool);
int64_t mpich_pool_capacity(const struct mpich_pool *pool);
/* Objects are numbered in the order of their first use. */
uint64_t mpich_pool_object(const struct mpich *mpich, const struct mpich_pool *pool, int64_t number);
int64_t mpich_number_in_pool(const struct mpich_pool *pool, uint32_t handle);

/* The pooled object that has this handle, whether it is in use or free, or 0. */
uint64_t mpich_object_of(struct mpich *mpich, uint32_t handle);

#endif
