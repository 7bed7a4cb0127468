/* Read one request. */
#ifndef MPIQUEUES_UCX_REQUESTS_H
#define MPIQUEUES_UCX_REQUESTS_H

#include "reading.h"

/* Each returns false if the memory at `request` is not a request of that kind. */
bool ucx_load_receive(const struct ucx_reading *reading, uint64_t request, struct ucx_operation *receive);
bool ucx_load_send(const struct ucx_reading *reading, uint64_t request, struct ucx_operation *send);
/* Says of a receive that is in no queue how far it has come. */
void ucx_settle_unqueued(const struct ucx_reading *reading, uint64_t request, struct ucx_operation *receive);

#endif
