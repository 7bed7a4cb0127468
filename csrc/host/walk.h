/* Load an MQS library and lead it through every communicator and queue. */
#ifndef MPIQUEUES_WALK_H
#define MPIQUEUES_WALK_H

#include "report.h"
#include "target.h"
#include <limits.h>

/* Plain data, since it also travels to the worker. */
struct mq_plan {
    char library[PATH_MAX];
    struct mq_abi abi;
    int world_rank;
    int block_size;    /* Of the cache; 0 turns it off. */
    int use_extension; /* 0 reads our providers as any other debugger would. */
    int list_queues;   /* 0 asks the questions alone. */
    size_t question_count;
    mqsx_found found[MQSX_MAX_FOUND]; /* Up to the first empty name. */
};

/* Events, in order: "library", "process", "found", an "answer" for each question, "listing", then for each
 * "communicator" three times "queue", any "operation"s or one "operations", and "queue-end"; last "done".
 * "names" comes before the first "operations". A failure outside a queue is "refused". */
void mq_walk(const struct mq_plan *plan, const mqsx_question *questions, const struct mq_target *target,
             int report_file);

#endif
