/* What UCX holds in a process: its workers, their tag matching, requests, endpoints and transports.
 *
 * This layer knows no MPI. Tags and masks are UCX's own 64 bits, and an MPI's reader says what they mean. */
#ifndef MPIQUEUES_UCX_H
#define MPIQUEUES_UCX_H

#include "workers.h"

/* Reads every worker of the process. Returns null only if memory runs out. */
struct ucx *ucx_read(struct mq_reader *reader);
void ucx_release(struct ucx *ucx);

/* Puts the process's `progress`, its `transports` from this worker's endpoints, and its `transit` if all that
 * UCX sends and receives through was read. Pass `only_ucx` as false if messages also travel some other way.
 * Under TCP, mpiqueues/readers/ucx.py must add what the kernel holds. */
void ucx_put_process(const struct ucx *ucx, const struct ucx_worker *worker, bool only_ucx,
                     struct mq_facts *facts);

#endif
