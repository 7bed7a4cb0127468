/* The numbers, truth values and enumerations that a frame can see, from its debug information. */
#ifndef MPIQUEUES_VARIABLES_H
#define MPIQUEUES_VARIABLES_H

#include "unwind.h"

struct mq_variable {
    int level;     /* 0 in the frame's own function, and 1 more for each function inlined into that. */
    char name[96]; /* A member's is such as "grid->cells". */
    char value[64];
    int line;      /* Of its declaration. */
    bool is_local; /* It is neither global nor a member. */
};

/* Those of the outer scopes first, then the file's globals. What is optimised away is left out.
 * The thread must still be stopped. Returns how many it wrote. */
size_t mq_variables(const struct mq_process *process, const struct mq_frame *frame,
                    const struct mq_frame *caller, struct mq_variable *variables, size_t most);

#endif
