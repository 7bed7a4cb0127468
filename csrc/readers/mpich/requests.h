/* What every request has, whichever device made it. */
#ifndef MPIQUEUES_MPICH_REQUESTS_H
#define MPIQUEUES_MPICH_REQUESTS_H

#include "mpich.h"

enum mpich_request_kind {
    MPICH_INTERNAL,
    MPICH_SEND,
    MPICH_RECEIVE,
    MPICH_PERSISTENT_SEND,
    MPICH_PERSISTENT_RECEIVE,
    MPICH_PERSISTENT_COLLECTIVE,
    MPICH_PARTITIONED,
    MPICH_ENQUEUED,
    MPICH_GENERALIZED,
    MPICH_COLLECTIVE,
    MPICH_PROBED,
    MPICH_ONE_SIDED,
    MPICH_UNKNOWN_KIND,
};

/* What a device makes of a request. */
enum mpich_outcome { MPICH_LISTED, MPICH_NOT_LISTED, MPICH_NONSENSE };

struct mpich_status {
    uint64_t bytes;
    int32_t source, tag;
    bool cancelled;
};

enum mpich_request_kind mpich_request_kind(const struct mpich *mpich, uint64_t request);
bool mpich_request_was_used(const struct mpich *mpich, uint64_t request);
bool mpich_request_is_complete(const struct mpich *mpich, uint64_t request);
/* Only `cancelled` is cleared when a request is reused. */
struct mpich_status mpich_request_status(const struct mpich *mpich, uint64_t request);

/* With MPICH's wildcards turned into the model's. */
void mpich_set_envelope(struct mq_operation *operation, int32_t peer, int32_t tag);

#endif
