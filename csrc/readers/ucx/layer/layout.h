/* Where the members of this build are. */
#ifndef MPIQUEUES_UCX_LAYOUT_H
#define MPIQUEUES_UCX_LAYOUT_H

#include "reading.h"

int ucx_find_release(struct mq_reader *reader);           /* 0 if it is older than 1.12 */
const char *ucx_find_layout(struct ucx_reading *reading); /* Null, or what is not as expected. */
bool ucx_points_to_text(const struct ucx_reading *reading, uint64_t place, const char *text);
bool ucx_is_pool(const struct ucx_reading *reading, uint64_t place, const char *name);

/* The members of a worker that keep their distance from its tag matching in every build. */
enum {
    UCX_ENDPOINT_COUNT = -520,
    UCX_ENDPOINTS = -512,
    UCX_INTERFACES = -392,
    UCX_INTERFACE_COUNT = -384,
    UCX_WILDCARD_QUEUE = 0,
    UCX_POSTED_BUCKETS = 24,
    UCX_EVER_POSTED = 32,
    UCX_NOW_POSTED = 40,
    UCX_UNEXPECTED_LIST = 48,
    UCX_UNEXPECTED_BUCKETS = 64,
    UCX_OFFLOAD_INTERFACE = 168,
};

/* In the worker's record of an interface, which starts with the interface's address. */
enum { UCX_INTERFACE_WORKER = 544, UCX_INTERFACE_RESOURCE = 568, UCX_MAX_INTERFACES = 256 };
/* A resource starts with the two names. */
enum { UCX_TRANSPORT_NAME_SIZE = 10, UCX_DEVICE_NAME_SIZE = 32, UCX_RESOURCE_SIZE = 60 };

#endif
