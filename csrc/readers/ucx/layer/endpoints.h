/* A worker's interfaces, and its endpoints with their lanes. */
#ifndef MPIQUEUES_UCX_ENDPOINTS_H
#define MPIQUEUES_UCX_ENDPOINTS_H

#include "reading.h"

/* Each returns whether all was read. */
bool ucx_read_interfaces(struct ucx_reading *reading);
bool ucx_read_endpoints(struct ucx_reading *reading);

#endif
