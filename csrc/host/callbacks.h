/* The host's side of MQS: the three callback tables, over a target and its cache. */
#ifndef MPIQUEUES_CALLBACKS_H
#define MPIQUEUES_CALLBACKS_H

#include "cache.h"
#include "mqsx.h"

struct mqs_image {
    const struct mq_target *target;
    void *info;
    const mqsx_found *found; /* As in the plan. */
    mqs_type *types;
    char missing_type[MQ_MAX_NAME]; /* The last one asked for in vain. */
};

struct mqs_process {
    mqs_image image;
    void *info;
    struct mq_abi abi;
    int world_rank;
    struct mq_cache cache;
    uint64_t faults, fault_address;
};

extern const mqs_basic_callbacks mq_basic_callbacks;
extern const mqs_image_callbacks mq_image_callbacks;
extern const mqs_process_callbacks mq_process_callbacks;

void mq_process_release(mqs_process *process);

#endif
