/* Unwind the same code again and again, at a fraction of libdw's cost.
 *
 * Nearly every frame is found from the stack pointer or the frame pointer, and keeps its return address at a
 * fixed place. That rule is remembered for each address. A stack with any other frame goes to `mq_unwind`. */
#ifndef MPIQUEUES_PROFILE_RULES_H
#define MPIQUEUES_PROFILE_RULES_H

#include "../process.h"
#include <pthread.h>

enum { MQ_RULES = 4096, MQ_DEEPEST = 200 };

struct mq_rule {
    uint64_t address;
    int32_t cfa;                           /* From the register that `kind` names. */
    int16_t return_address, frame_pointer; /* From the CFA; 0 for one that is still in its register. */
    enum { MQ_OTHER_RULE, MQ_BY_STACK_POINTER, MQ_BY_FRAME_POINTER, MQ_OUTERMOST } kind;
};

/* Each thread of ours needs its own. */
struct mq_unwinder {
    struct mq_process process;
    pthread_mutex_t *libdw; /* Held while the modules' call frame information is used. */
    uint64_t address_bits;
    struct mq_rule rules[MQ_RULES];
};

struct mq_trace {
    size_t count;
    bool is_deep;                   /* The stack goes on beyond the sample's copy of it. */
    uint64_t addresses[MQ_DEEPEST]; /* As in `struct mq_frame`, innermost first. */
};

/* `unwinder` starts as zeros. */
void mq_unwinder_start(struct mq_unwinder *unwinder, const struct mq_process *process,
                       pthread_mutex_t *libdw);
/* Only for a sample that `is_fresh` does it go on beyond the copy, in the thread's memory as it is now. */
void mq_trace(struct mq_unwinder *unwinder, const struct mq_sample *sample, bool is_fresh,
              struct mq_trace *trace);

#endif
