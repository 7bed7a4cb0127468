/* Walk OPAL's containers, believing nothing that has not been checked. */
#ifndef MPIQUEUES_OPENMPI_CONTAINERS_H
#define MPIQUEUES_OPENMPI_CONTAINERS_H

#include "layout.h"

/* Returns false to stop the walk, which then counts as not whole. */
typedef bool ompi_visitor(void *context, uint64_t item);

struct ompi_links {
    uint64_t next, previous;
};
struct ompi_links ompi_read_links(const struct ompi *ompi, uint64_t item);
/* Gives an item's links if they have been read before, else null. */
typedef const struct ompi_links *ompi_recaller(void *context, uint64_t item);

/* Each returns whether it saw the whole container, in a consistent state. */
bool ompi_walk_list(const struct ompi *ompi, uint64_t list, ompi_visitor *visit, void *context);
/* `recall` is asked about each item just before it is visited. */
bool ompi_walk_known_list(const struct ompi *ompi, uint64_t list, ompi_recaller *recall, ompi_visitor *visit,
                          void *context);
/* A ring of list items that has no sentinel. */
bool ompi_walk_ring(const struct ompi *ompi, uint64_t first, ompi_visitor *visit, void *context);
/* Every item of a free list, in use or not. */
bool ompi_walk_pool(const struct ompi *ompi, uint64_t pool, enum ompi_class class, ompi_visitor *visit,
                    void *context);

/* The number of slots in a pointer array, or -1 if it is not one. */
int32_t ompi_array_size(const struct ompi *ompi, uint64_t array);
uint64_t ompi_array_item(const struct ompi *ompi, uint64_t array, int64_t index);

#endif
