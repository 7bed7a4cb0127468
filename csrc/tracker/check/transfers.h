/* Follow the data of collectives and one-sided calls for the check. Each function takes the lock. */
#ifndef MPIQUEUES_TRACKER_CHECK_TRANSFERS_H
#define MPIQUEUES_TRACKER_CHECK_TRANSFERS_H

#include "../state.h"

enum mqt_flow {
    MQT_BROADCAST,
    MQT_GATHER,
    MQT_SCATTER,
    MQT_ALL_SEND,
    MQT_EXCLUSIVE_SCAN,
    MQT_REDUCE_SCATTER
};

/* What a rank sends, or what it receives. With `counts`, each peer has its count and place, and with `types`
 * its datatype too. Otherwise there are `count` items, for each peer if `is_for_each`. */
struct mqt_data {
    mqt_word buffer;
    int64_t count;
    mqt_word type;
    bool is_for_each;
    mqt_word counts, places, types;
};

struct mqt_transfer {
    enum mqt_flow flow;
    int root;
    bool is_vector;   /* Ranks may pass different counts. */
    bool is_pairwise; /* And a different one for each peer. */
    struct mqt_data out, in;
};

/* Once the collective is in `call->operation`. `width` is the size of an item of `counts`. One that only
 * makes a persistent request is not `active`. */
void mqt_check_collective(const struct mqt_call *call, bool is_active, size_t width,
                          const struct mqt_transfer *transfer);

/* The buffers of a one-sided call. Those that it does not have are left zero. */
struct mqt_one_sided {
    struct mqt_data origin, compared, result, target;
    mqt_word reduction;
};

/* Before it enters the MPI, and after. `request` is where its request is, or 0. */
void mqt_check_access(struct mqt_call *call, int rank, const struct mqt_one_sided *access);
void mqt_checked_access(const struct mqt_call *call, int result, int rank, mqt_word request);
/* Before a call that completes, at the origin, the operations on this rank of a window, or on MQT_ANY. */
void mqt_check_flush(const struct mqt_call *call, mqt_word window, int rank);

#endif
