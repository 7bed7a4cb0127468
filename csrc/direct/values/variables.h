/* What the names in a frame of C, C++ or Fortran stand for, from its debug information. */
#ifndef MPIQUEUES_VARIABLES_H
#define MPIQUEUES_VARIABLES_H

#include "../unwind.h"
#include "value.h"

/* One function's part in a frame. */
struct mq_viewpoint {
    const struct mq_process *process;
    struct mq_frame frame, caller;
    int level; /* 0 for the frame's own function, and 1 more for each function inlined into that. */
};

typedef void mq_local_visitor(void *context, const char *name, const struct mq_value *value);

/* The name is a local, else a member of `this`, else a global that the function can see, else the only
 * global of that name. One that starts with "::" is only the last. */
void mq_read_variable(const struct mq_viewpoint *viewpoint, const struct mq_path *path,
                      struct mq_value *value);
/* Those of the outer blocks first. MPI's handles say no more than a pointer does, and are left out. */
void mq_each_local(const struct mq_viewpoint *viewpoint, mq_local_visitor *visit, void *context);

#endif
