/* Which ranks of a wait-for graph nothing can release, and which ones some others wait for. */
#include "graph.h"

/* Set `marks` for those of some ranks that are in the graph. */
static bool mark(const struct graph *graph, PyObject *ranks, Py_ssize_t *marks, Py_ssize_t value)
{
    PyObject *all = PySequence_Tuple(ranks);
    if (!all)
        return false;
    for (Py_ssize_t index = 0; index < PyTuple_Size(all); index++) {
        Py_ssize_t node = mq_graph_find(graph, PyTuple_GetItem(all, index));
        if (node >= 0)
            marks[node] = value;
    }
    Py_DECREF(all);
    return true;
}

/* The set of the ranks among the first `count` nodes whose marks are positive. */
static PyObject *marked(const struct graph *graph, const Py_ssize_t *marks, Py_ssize_t count)
{
    PyObject *ranks = PySet_New(NULL);
    bool is_done = ranks;
    for (Py_ssize_t node = 0; is_done && node < count; node++)
        if (marks[node] > 0 && graph->nodes[node].is_rank)
            is_done = PySet_Add(ranks, mq_object(graph, node)) == 0;
    return mq_result(ranks, is_done);
}

/* Free each node that the `height` nodes on the stack set free, directly or not. `missing` has how many more
 * of its inputs each node needs. A node comes on the stack only as that falls to 0, and so only once. */
static bool propagate(const struct graph *graph, Py_ssize_t *missing, Py_ssize_t *stack, Py_ssize_t height)
{
    /* The nodes that need node n are the `dependents` from starts[n] up to starts[n + 1]. */
    Py_ssize_t *starts = mq_zeros(graph->count + 1), *dependents = mq_zeros(graph->input_count);
    bool has_memory = starts && dependents;
    if (has_memory) {
        for (Py_ssize_t index = 0; index < graph->input_count; index++)
            starts[graph->inputs[index]]++;
        for (Py_ssize_t node = 0; node < graph->count; node++)
            starts[node + 1] += starts[node];
        for (Py_ssize_t node = 0; node < graph->count; node++)
            for (Py_ssize_t index = 0; index < graph->nodes[node].input_count; index++)
                dependents[--starts[mq_input(graph, node, index)]] = node;
    }
    while (has_memory && height) {
        Py_ssize_t node = stack[--height];
        for (Py_ssize_t index = starts[node]; index < starts[node + 1]; index++)
            if (--missing[dependents[index]] == 0)
                stack[height++] = dependents[index];
    }
    free(starts);
    free(dependents);
    return has_memory;
}

static PyObject *held(const struct graph *graph, PyObject *silent, PyObject *released)
{
    enum { ORDINARY, SILENT, RELEASED };
    Py_ssize_t *states = mq_zeros(graph->count), *missing = mq_zeros(graph->count);
    Py_ssize_t *stack = mq_zeros(graph->count), height = 0;
    PyObject *result = NULL;
    if (states && missing && stack && mark(graph, silent, states, SILENT) &&
        mark(graph, released, states, RELEASED)) {
        for (Py_ssize_t node = 0; node < graph->count; node++) {
            if (states[node] != RELEASED)
                missing[node] = graph->nodes[node].is_any ? 1 : graph->nodes[node].input_count;
            if (!missing[node] && states[node] != SILENT)
                stack[height++] = node;
        }
        if (!height || propagate(graph, missing, stack, height))
            result = marked(graph, missing, graph->waiter_count);
    }
    free(states);
    free(missing);
    free(stack);
    return result;
}

PyObject *mq_held(PyObject *self, PyObject *arguments)
{
    (void)self;
    PyObject *needs, *silent, *released;
    if (!PyArg_ParseTuple(arguments, "O!OO", &PyDict_Type, &needs, &silent, &released))
        return NULL;
    struct graph graph;
    PyObject *result = mq_graph_open(&graph, needs) ? held(&graph, silent, released) : NULL;
    mq_graph_close(&graph);
    return result;
}

static PyObject *reachable(const struct graph *graph, PyObject *starts)
{
    Py_ssize_t *is_start = mq_zeros(graph->count), *is_seen = mq_zeros(graph->count);
    Py_ssize_t *stack = mq_zeros(graph->count), height = 0;
    PyObject *result = NULL;
    if (is_start && is_seen && stack && mark(graph, starts, is_start, true)) {
        for (Py_ssize_t node = 0; node < graph->count; node++)
            if (is_start[node])
                stack[height++] = node;
        while (height) {
            Py_ssize_t node = stack[--height];
            for (Py_ssize_t index = 0; index < graph->nodes[node].input_count; index++) {
                Py_ssize_t input = mq_input(graph, node, index);
                if (!is_seen[input] && !is_start[input])
                    stack[height++] = input;
                is_seen[input] = true;
            }
        }
        result = marked(graph, is_seen, graph->count);
    }
    free(is_start);
    free(is_seen);
    free(stack);
    return result;
}

PyObject *mq_reachable(PyObject *self, PyObject *arguments)
{
    (void)self;
    PyObject *needs, *starts;
    if (!PyArg_ParseTuple(arguments, "O!O", &PyDict_Type, &needs, &starts))
        return NULL;
    struct graph graph;
    PyObject *result = mq_graph_open(&graph, needs) ? reachable(&graph, starts) : NULL;
    mq_graph_close(&graph);
    return result;
}
