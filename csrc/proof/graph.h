/* A wait-for graph as arrays. Its nodes are numbered from 0, and those that have needs come first, in order.
 */
#ifndef MQ_GRAPH_H
#define MQ_GRAPH_H

#include "proof.h"

struct node {
    Py_ssize_t first_input, input_count; /* In `inputs`. */
    bool is_rank;
    bool is_any; /* A gate that opens when any one input is free. */
};

struct graph {
    PyObject *objects; /* A list of the ranks and the gates, by their numbers. */
    struct node *nodes;
    Py_ssize_t count, waiter_count, node_room;
    Py_ssize_t *inputs;
    Py_ssize_t input_count, input_room;
    /* One more than the number of each rank below `direct_count`, or 0. `others` is a dict with the rest. */
    Py_ssize_t *direct;
    Py_ssize_t direct_count;
    PyObject *others;
};

/* Of a dict of needs. False with an exception. It is to be closed either way. */
bool mq_graph_open(struct graph *graph, PyObject *needs);
void mq_graph_close(struct graph *graph);

/* The number of a rank or a gate; -1 if it is not in the graph. */
Py_ssize_t mq_graph_find(const struct graph *graph, PyObject *object);

/* A zero for each of so many things; NULL with an exception. The caller frees it. */
Py_ssize_t *mq_zeros(Py_ssize_t count);

static inline Py_ssize_t mq_input(const struct graph *graph, Py_ssize_t node, Py_ssize_t index)
{
    return graph->inputs[graph->nodes[node].first_input + index];
}

/* Borrowed. */
static inline PyObject *mq_object(const struct graph *graph, Py_ssize_t node)
{
    return PyList_GetItem(graph->objects, node);
}

#endif
