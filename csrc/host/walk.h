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

/* Events, in order: "library", "process", "found", an "answer" for each question, "listing", each
 * "communicator", "names" and "done". A failure outside a queue is "refused".
 *
 * A communicator has its three queues as members. If any may not be whole, it also has "ends": for each queue
 * that was finished, the library's last result. From a library that lists operations one by one, these follow
 * as events: one named for its queue for each operation, and a "queue-end". The caller releases the report.
 */
void mq_walk(const struct mq_plan *plan, const mqsx_question *questions, const struct mq_target *target,
             struct mq_report *report);

#endif
