#include "requests.h"

enum { KIND = 8, COUNT_POINTER = 16 };

enum mpich_request_kind mpich_request_kind(const struct mpich *mpich, uint64_t request)
{
    /* Those after the persistent receive, as each series numbers them. */
    static const enum mpich_request_kind in_3_4[] = {MPICH_GENERALIZED, MPICH_COLLECTIVE, MPICH_PROBED,
                                                     MPICH_ONE_SIDED, MPICH_UNKNOWN_KIND};
    static const enum mpich_request_kind in_4_0[] = {
        MPICH_PERSISTENT_COLLECTIVE, MPICH_PARTITIONED, MPICH_PARTITIONED, MPICH_PARTITIONED,
        MPICH_GENERALIZED,           MPICH_COLLECTIVE,  MPICH_PROBED,      MPICH_ONE_SIDED,
        MPICH_UNKNOWN_KIND};
    static const enum mpich_request_kind later[] = {MPICH_PERSISTENT_COLLECTIVE,
                                                    MPICH_PARTITIONED,
                                                    MPICH_PARTITIONED,
                                                    MPICH_PARTITIONED,
                                                    MPICH_ENQUEUED,
                                                    MPICH_GENERALIZED,
                                                    MPICH_COLLECTIVE,
                                                    MPICH_PROBED,
                                                    MPICH_ONE_SIDED,
                                                    MPICH_UNKNOWN_KIND};
    uint32_t number = (uint32_t)mpich_int(mpich, request, KIND);
    if (number <= MPICH_PERSISTENT_RECEIVE)
        return (enum mpich_request_kind)number;
    const enum mpich_request_kind *kind = mpich->series == MPICH_3_4   ? in_3_4
                                          : mpich->series == MPICH_4_0 ? in_4_0
                                                                       : later;
    for (uint32_t i = MPICH_PERSISTENT_RECEIVE + 1; i < number && *kind != MPICH_UNKNOWN_KIND; i++)
        kind++;
    return *kind;
}

bool mpich_request_was_used(const struct mpich *mpich, uint64_t request)
{
    return mpich_word(mpich, request, COUNT_POINTER) != 0;
}

bool mpich_request_is_complete(const struct mpich *mpich, uint64_t request)
{
    uint64_t faults = mpich->reader->faults;
    int32_t parts_left = mpich_int(mpich, mpich_word(mpich, request, COUNT_POINTER), 0);
    return parts_left == 0 && mpich->reader->faults == faults;
}

struct mpich_status mpich_request_status(const struct mpich *mpich, uint64_t request)
{
    uint64_t status = request + (uint64_t)mpich->request.status;
    uint64_t low = (uint32_t)mpich_int(mpich, status, 0), high = (uint32_t)mpich_int(mpich, status, 4);
    return (struct mpich_status){.bytes = high >> 1 << 32 | low,
                                 .cancelled = high & 1,
                                 .source = mpich_int(mpich, status, 8),
                                 .tag = mpich_int(mpich, status, 12)};
}

void mpich_set_envelope(struct mq_operation *operation, int32_t peer, int32_t tag)
{
    operation->peer = peer == MPICH_ANY_SOURCE ? MQ_ANY : peer;
    operation->tag = tag == MPICH_ANY_TAG ? MQ_ANY : tag;
}
