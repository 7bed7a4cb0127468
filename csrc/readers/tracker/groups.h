/* Groups, which the tracker keeps as runs of world ranks. */
#ifndef MPIQUEUES_TRACKER_PROVIDER_GROUPS_H
#define MPIQUEUES_TRACKER_PROVIDER_GROUPS_H

#include "records.h"

bool tracker_is_world_rank(const struct tracker *tracker, int64_t rank);
/* -1 if it cannot be read. */
int32_t tracker_group_size(const struct tracker *tracker, uint64_t address);
/* -1 if it cannot be read, or belongs to another job. */
int32_t tracker_world_rank(const struct tracker *tracker, uint64_t address, int32_t rank);
/* Puts nothing, and returns false, unless the whole group is sound. */
bool tracker_put_group(const struct tracker *tracker, mq_ranks_field field, uint64_t address);

#endif
