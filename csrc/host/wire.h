/* How the worker asks its parent for what the cache lacks. The parent first sends the plan and the
 * questions; from then on the worker sends a request and the parent sends a reply. */
#ifndef MPIQUEUES_WIRE_H
#define MPIQUEUES_WIRE_H

#include "target.h"

enum { MQ_WORKER_SOCKET = 3, MQ_WORKER_REPORT = 4 };
enum { MQ_WIRE_READ, MQ_WIRE_SYMBOL, MQ_WIRE_LAYOUT };

struct mq_request {
    uint32_t kind, size;
    uint64_t address;
    char name[MQ_MAX_NAME];
};

struct mq_reply {
    uint64_t size; /* Of what follows; 0 says no. */
    char bytes[MQ_MAX_TRANSFER];
};

#endif
