/* Reads one of libfabric's endpoints, for any MPI. It knows nothing of what the MPI's tags mean.
 *
 * libfabric is usually stripped and exports no variable, so the MPI's reader must find the endpoint. Each
 * object that is reached from it is checked by its class, or by a pointer back. Only 64-bit builds are read.
 */
#ifndef MPIQUEUES_LIBFABRIC_H
#define MPIQUEUES_LIBFABRIC_H

#include "endpoint.h"

/* Whether it is an endpoint of a provider that is built on libfabric's common code. */
bool ofi_is_endpoint(struct mq_reader *reader, uint64_t endpoint);
/* Fills `ofi`, which must be zeros or have been released. All of the peers' addresses are below the limit. */
void ofi_read(struct ofi *ofi, struct mq_reader *reader, uint64_t endpoint, uint64_t address_limit);
void ofi_release(struct ofi *ofi);

/* Puts the process's progress, transports and sockets. Once the MPI is ending, a closed connection is no
 * fault, and is left out. */
void ofi_put_process(const struct ofi *ofi, bool is_ending, struct mq_facts *facts);

/* A small synchronous send has nothing left in libfabric but the receive for its acknowledgement. Messages
 * with one envelope are matched in order, so while one lies unmatched, so does the last that was sent. This
 * gives both ends of that last one the same `transfer`, or MQ_UNKNOWN_WIDE. */
uint64_t ofi_transfer_of_envelope(int32_t destination, int32_t tag);

#endif
