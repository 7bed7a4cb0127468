/* Forward data flow from a function's entry to one of its calls. The result holds for every process that
 * runs the same code. */
#ifndef MPIQUEUES_FLOW_H
#define MPIQUEUES_FLOW_H

#include "code.h"
#include "execute.h"

enum mqa_choice {
    MQA_TRUST_FRAME = 1,  /* See `struct mqa_machine`. */
    MQA_FOLLOW_JUMPS = 2, /* See `mqa_list`. */
    MQA_USE_CACHE = 4,
    MQA_BY_REFERENCE = 8, /* The arguments point to integers, which are wanted too. */
    MQA_INTERRUPTED = 16, /* The address is that of the next instruction, and not of a return. */
};

/* Just before a call, or before the instruction at which a thread was stopped. */
struct mqa_site {
    struct mqa_machine machine;
    struct mqa_value target;
};

/* False if no call in `function` returns to that address, or if a way to it might have been missed. */
bool mqa_analyse(const struct mqa_module *module, const struct mqa_function *function,
                 uint64_t return_address, unsigned choices, struct mqa_site *site);

#endif
