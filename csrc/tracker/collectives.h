/* Number collectives and keep their history. Each function takes the lock, and leaves the collective in
 * `call->operation`, for `mqt_finish` or `mqt_issue`. */
#ifndef MPIQUEUES_TRACKER_COLLECTIVES_H
#define MPIQUEUES_TRACKER_COLLECTIVES_H

#include "abi.h"
#include "operations.h"

/* What a collective is given. Members that do not apply are left zero. */
struct mqt_shape {
    bool rooted, sized;
    int root;
    mqt_word reduction;
    int64_t count;
    mqt_word type;
    /* If `buffer` is MPI_IN_PLACE or `root` is MPI_ROOT, the two above mean nothing, and these stand in. */
    bool two_sided;
    mqt_word buffer;
    int64_t other_count;
    mqt_word other_type;
};

void mqt_collective(struct mqt_call *call, enum mqt_form form, enum mqt_space space, mqt_word handle,
                    const struct mqt_shape *shape);
/* A blocking one without data. */
void mqt_synchronize(struct mqt_call *call, enum mqt_space space, mqt_word handle);
/* The same, for a call that frees the handle at `pointer`. */
void mqt_synchronize_at(struct mqt_call *call, enum mqt_space space, mqt_word pointer);

#endif
