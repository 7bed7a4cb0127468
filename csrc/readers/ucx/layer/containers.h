/* Walk UCX's lists and queues. Every walk ends, whatever the memory holds. */
#ifndef MPIQUEUES_UCX_CONTAINERS_H
#define MPIQUEUES_UCX_CONTAINERS_H

#include "reader.h"

struct ucx_walk {
    struct mq_reader *reader;
    uint64_t head;
    uint64_t link; /* The current element's link. */
    bool whole;    /* The walk came to the proper end. */
    uint64_t steps, landmark;
};

struct ucx_walk ucx_walk(struct mq_reader *reader, uint64_t head);
/* Each moves to the next element, or returns false. */
bool ucx_next_in_list(struct ucx_walk *walk);  /* Links are (previous, next), and so is the head. */
bool ucx_next_in_queue(struct ucx_walk *walk); /* Links are (next); the head is (first, last link). */
/* For other chains: moves to `link`, unless it is null or the walk is going round in a circle. */
bool ucx_move(struct ucx_walk *walk, uint64_t link);

/* Whether the element after this link points back at it. */
bool ucx_is_linked(struct mq_reader *reader, uint64_t link);

#endif
