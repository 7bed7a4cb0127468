/* A set of addresses. */
#ifndef MPIQUEUES_UCX_SET_H
#define MPIQUEUES_UCX_SET_H

#include "provider.h"

/* The addresses of requests. All are added before any is looked for. */
struct ucx_set {
    uint64_t *items;
    size_t count, capacity;
    bool is_sorted;
};

bool ucx_set_add(struct ucx_set *set, uint64_t address); /* False at the limit. */
bool ucx_set_has(struct ucx_set *set, uint64_t address);

#endif
