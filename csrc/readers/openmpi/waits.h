/* Requests that are not point-to-point, for which a wait may be. */
#ifndef MPIQUEUES_OPENMPI_WAITS_H
#define MPIQUEUES_OPENMPI_WAITS_H

#include "layout.h"

#define OMPI_MAX_AWAITED 2048

/* The non-blocking collectives that are under way. Each has a tag of its own for its messages. */
struct ompi_awaited {
    size_t count;
    struct {
        uint64_t request, comm;
        int32_t tag;
        bool has_waiter;
    } collectives[OMPI_MAX_AWAITED];
};

void ompi_find_awaited(const struct ompi *ompi, struct ompi_awaited *awaited);
bool ompi_is_awaited(const struct ompi_awaited *awaited, uint64_t comm, int32_t tag);
/* The request of the collective that a message belongs to, or MQ_UNKNOWN_WIDE. */
uint64_t ompi_part_of(const struct ompi_awaited *awaited, uint64_t comm, int32_t tag);
/* Whether the process may hold file, window or generalized requests, which no queue shows. */
bool ompi_has_hidden_requests(const struct ompi *ompi);

#endif
