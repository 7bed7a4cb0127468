/* Run a walk in a worker process, and answer its requests from the target. */
#ifndef MPIQUEUES_ISOLATE_H
#define MPIQUEUES_ISOLATE_H

#include "walk.h"

struct mq_isolation {
    const char *worker; /* The program's path. */
    double seconds;     /* The worker's own time; a slow target is not held against it. */
    bool show_prints;
};

enum mq_ending { MQ_EXITED, MQ_SIGNALLED, MQ_TIMED_OUT, MQ_GARBLED, MQ_CANCELLED, MQ_NOT_STARTED };

/* The worker is gone on return, and what it wrote is the report's text. `detail` gets its exit status, its
 * signal, or errno. */
enum mq_ending mq_walk_isolated(const struct mq_isolation *isolation, const struct mq_plan *plan,
                                const mqsx_question *questions, const struct mq_target *target,
                                struct mq_report *report, int *detail);

#endif
