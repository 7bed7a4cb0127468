/* The readers of the providers. Each returns false, and reads nothing, if the endpoint is not of its kind. */
#ifndef MPIQUEUES_LIBFABRIC_PROVIDERS_H
#define MPIQUEUES_LIBFABRIC_PROVIDERS_H

#include "reading.h"

bool ofi_read_tcp(struct ofi_reading *reading);
bool ofi_read_rxm(struct ofi_reading *reading);
bool ofi_read_shm(struct ofi_reading *reading);

/* The tcp provider's own receive context, or 0. */
uint64_t ofi_tcp_receives(const struct ofi_reading *reading);

/* Adds what a provider knows of an unexpected message, from its own record of it. Returns false if that is
 * not the message's. */
typedef bool ofi_describer(const struct ofi_reading *reading, uint64_t record, struct ofi_operation *message);
/* The receive context that efa, shm and rxm have in common. `describe` may be null. */
bool ofi_read_shared_receives(struct ofi_reading *reading, ofi_describer *describe);

#endif
