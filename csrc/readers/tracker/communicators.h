/* The facts about a communicator and its operations. Each function returns whether what it read was sound. */
#ifndef MPIQUEUES_TRACKER_PROVIDER_COMMUNICATORS_H
#define MPIQUEUES_TRACKER_PROVIDER_COMMUNICATORS_H

#include "snapshot.h"

/* Its name, ranks and identity. */
bool tracker_put_communicator(const struct tracker *tracker, const struct communicator *comm);
/* Each puts nothing unless all of it is sound. */
bool tracker_put_traffic(const struct tracker *tracker, const struct communicator *comm);
bool tracker_put_null_sends(const struct tracker *tracker, const struct communicator *comm);
bool tracker_put_wildcard_matches(const struct tracker *tracker, const struct communicator *comm);
/* Leaves the counts out if they are of more than `*allowance` ranks, and otherwise takes those from it. */
bool tracker_put_counts(const struct tracker *tracker, const struct communicator *comm, int32_t *allowance);
bool tracker_put_collectives(const struct tracker *tracker, const struct seen_communicator *seen);

bool tracker_read_envelope(const struct tracker *tracker, const struct communicator *comm, int32_t peer,
                           int32_t tag, struct mq_operation *result);
/* A send or a receive. */
bool tracker_read_operation(const struct tracker *tracker, const struct communicator *comm,
                            const struct operation *operation, struct mq_operation *result);

#endif
