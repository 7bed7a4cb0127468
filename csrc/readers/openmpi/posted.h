/* The unmatched receives that the scan of the pool found, by address.
 *
 * The pool is read in order, many pages at a time, whereas a matching list may stride through all of it. So
 * the lists are checked against this table, and no request is read twice. */
#ifndef MPIQUEUES_OPENMPI_POSTED_H
#define MPIQUEUES_OPENMPI_POSTED_H

#include "containers.h"

struct ompi_receive {
    uint64_t address;
    struct ompi_links links;
    uint32_t operation; /* Among the provider's. */
    int32_t slot;       /* Its communicator's index. */
    int32_t peer;
    bool is_listed;
};

struct ompi_posted {
    struct ompi_receive *receives;
    size_t count, capacity;
    uint32_t *table; /* Indices of receives, plus one. */
    int bits;
};

/* Without memory these do nothing, and a receive is then not found. */
void ompi_add_posted(struct ompi_posted *posted, const struct ompi_receive *receive);
/* Call this once, after all have been added. */
void ompi_index_posted(struct ompi_posted *posted);
struct ompi_receive *ompi_find_posted(const struct ompi_posted *posted, uint64_t address);
void ompi_release_posted(struct ompi_posted *posted);

#endif
