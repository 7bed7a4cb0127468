/* Turn the needs of proof/graph.py into arrays. */
#include "graph.h"

/* Ranks up to this many times the number of waiters are found without a dict. */
enum { DIRECT_SPREAD = 4 };

Py_ssize_t *mq_zeros(Py_ssize_t count)
{
    Py_ssize_t *zeros = calloc((size_t)count + 1, sizeof *zeros);
    if (!zeros)
        PyErr_NoMemory();
    return zeros;
}

/* The array with room for one more item; or NULL with an exception, and it is then as it was. */
static void *with_room(void *items, size_t item_size, Py_ssize_t count, Py_ssize_t *room)
{
    if (count < *room)
        return items;
    void *larger = reallocarray(items, 2 * (size_t)count + 1, item_size);
    if (!larger)
        return PyErr_NoMemory();
    *room = 2 * count + 1;
    return larger;
}

static Py_ssize_t *direct_entry(const struct graph *graph, PyObject *object)
{
    int overflow;
    long rank = PyLong_Check(object) ? PyLong_AsLongAndOverflow(object, &overflow) : -1;
    return rank >= 0 && rank < graph->direct_count ? &graph->direct[rank] : NULL;
}

Py_ssize_t mq_graph_find(const struct graph *graph, PyObject *object)
{
    const Py_ssize_t *entry = direct_entry(graph, object);
    if (entry)
        return *entry - 1;
    PyObject *number = PyDict_GetItem(graph->others, object);
    return number ? PyLong_AsSsize_t(number) : -1;
}

/* Its number; -1 with an exception. */
static Py_ssize_t find_or_add(struct graph *graph, PyObject *object)
{
    Py_ssize_t known = mq_graph_find(graph, object);
    if (known >= 0)
        return known;
    struct node *nodes = with_room(graph->nodes, sizeof *nodes, graph->count, &graph->node_room);
    if (!nodes)
        return -1;
    graph->nodes = nodes;
    nodes[graph->count] = (struct node){.is_rank = PyLong_Check(object)};
    Py_ssize_t *entry = direct_entry(graph, object);
    if (entry) {
        *entry = graph->count + 1;
    } else {
        PyObject *number = PyLong_FromSsize_t(graph->count);
        bool is_added = number && PyDict_SetItem(graph->others, object, number) == 0;
        Py_XDECREF(number);
        if (!is_added)
            return -1;
    }
    return PyList_Append(graph->objects, object) == 0 ? graph->count++ : -1;
}

static bool add_input(struct graph *graph, PyObject *object)
{
    Py_ssize_t *inputs = with_room(graph->inputs, sizeof *inputs, graph->input_count, &graph->input_room);
    if (!inputs)
        return false;
    graph->inputs = inputs;
    inputs[graph->input_count] = find_or_add(graph, object);
    return inputs[graph->input_count++] >= 0;
}

static bool add_inputs(struct graph *graph, Py_ssize_t node, PyObject *sequence)
{
    PyObject *inputs = PySequence_Tuple(sequence);
    Py_ssize_t count = inputs ? PyTuple_Size(inputs) : 0;
    graph->nodes[node].first_input = graph->input_count;
    graph->nodes[node].input_count = count;
    bool is_done = inputs;
    for (Py_ssize_t index = 0; is_done && index < count; index++)
        is_done = add_input(graph, PyTuple_GetItem(inputs, index));
    Py_XDECREF(inputs);
    return is_done;
}

static bool add_gate(struct graph *graph, Py_ssize_t node)
{
    PyObject *gate = mq_object(graph, node), *any = PyObject_GetAttrString(gate, "any");
    PyObject *inputs = any ? PyObject_GetAttrString(gate, "inputs") : NULL;
    int is_any = inputs ? PyObject_IsTrue(any) : -1;
    graph->nodes[node].is_any = is_any > 0;
    bool is_done = is_any >= 0 && add_inputs(graph, node, inputs);
    Py_XDECREF(any);
    Py_XDECREF(inputs);
    return is_done;
}

bool mq_graph_open(struct graph *graph, PyObject *needs)
{
    *graph =
        (struct graph){.objects = PyList_New(0), .others = PyDict_New(), .waiter_count = PyDict_Size(needs)};
    graph->direct_count = DIRECT_SPREAD * graph->waiter_count;
    graph->direct = mq_zeros(graph->direct_count);
    bool is_done = graph->objects && graph->others && graph->direct;
    PyObject *rank, *inputs;
    for (Py_ssize_t position = 0; is_done && PyDict_Next(needs, &position, &rank, NULL);)
        is_done = find_or_add(graph, rank) >= 0;
    for (Py_ssize_t position = 0; is_done && PyDict_Next(needs, &position, &rank, &inputs);)
        is_done = add_inputs(graph, mq_graph_find(graph, rank), inputs);
    for (Py_ssize_t node = graph->waiter_count; is_done && node < graph->count; node++)
        is_done = graph->nodes[node].is_rank || add_gate(graph, node);
    return is_done;
}

void mq_graph_close(struct graph *graph)
{
    Py_XDECREF(graph->objects);
    Py_XDECREF(graph->others);
    free(graph->nodes);
    free(graph->inputs);
    free(graph->direct);
}
