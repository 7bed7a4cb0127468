/* The strongly connected components of a wait-for graph, by Gabow's path-based method, and a cycle in each.
 */
#include "graph.h"

/* Each array has an item for each node. */
struct search {
    const struct graph *graph;
    PyObject *poor_starts, *found;
    /* A node's height on the stack, counted from 1. It is 0 before that, and afterwards the negative number
     * of its component. */
    Py_ssize_t *heights;
    Py_ssize_t *stack, height;
    Py_ssize_t *starts, start_count; /* The heights at which the components on the stack start, so far. */
    Py_ssize_t *path, depth;
    Py_ssize_t *inputs_done;
    Py_ssize_t component_count;
    /* For the way round a component. `came_from` has one more than a node's number, or 0. */
    Py_ssize_t *came_from, *queue, *leads_back;
};

/* The ranks on the way from the start to a node, without the start, last first. */
static bool add_way_back(const struct search *search, Py_ssize_t start, Py_ssize_t node, PyObject *ranks)
{
    for (; node != start; node = search->came_from[node] - 1)
        if (search->graph->nodes[node].is_rank && PyList_Append(ranks, mq_object(search->graph, node)))
            return false;
    return true;
}

/* Prefers a way through another rank to the one by which a wildcard leads straight back. */
static PyObject *shortest_cycle(const struct search *search, Py_ssize_t start)
{
    const struct graph *graph = search->graph;
    PyObject *ranks = PyList_New(0);
    bool is_done = ranks, is_found = false;
    Py_ssize_t queued = 0;
    search->queue[queued++] = start;
    search->came_from[start] = start + 1;
    search->leads_back[start] = true;
    for (Py_ssize_t next = 0; is_done && !is_found && next < queued; next++) {
        Py_ssize_t node = search->queue[next];
        for (Py_ssize_t index = 0; is_done && !is_found && index < graph->nodes[node].input_count; index++) {
            Py_ssize_t input = mq_input(graph, node, index);
            if (search->heights[input] != search->heights[start])
                continue;
            if (!search->came_from[input]) {
                search->came_from[input] = node + 1;
                search->queue[queued++] = input;
            } else if (search->leads_back[input]) {
                is_done = add_way_back(search, start, node, ranks);
                is_found = PyList_Size(ranks) > 0;
                search->leads_back[node] = true;
            }
        }
    }
    return mq_result(ranks,
                     is_done && !PyList_Append(ranks, mq_object(graph, start)) && !PyList_Reverse(ranks));
}

/* `members` is sorted, and not empty. */
static PyObject *with_cycle(const struct search *search, PyObject *members)
{
    Py_ssize_t first = 0, count = PyList_Size(members);
    int is_poor = 0;
    while (first < count &&
           (is_poor = PySequence_Contains(search->poor_starts, PyList_GetItem(members, first))) > 0)
        first++;
    if (is_poor < 0)
        return NULL;
    PyObject *start = PyList_GetItem(members, first < count ? first : 0);
    return Py_BuildValue("ON", members, shortest_cycle(search, mq_graph_find(search->graph, start)));
}

static bool needs_itself(const struct graph *graph, Py_ssize_t node)
{
    for (Py_ssize_t index = 0; index < graph->nodes[node].input_count; index++)
        if (mq_input(graph, node, index) == node)
            return true;
    return false;
}

/* Take the nodes from a height on off the stack. */
static bool finish_component(struct search *search, Py_ssize_t height)
{
    const struct graph *graph = search->graph;
    const Py_ssize_t *nodes = &search->stack[height - 1], count = search->height - height + 1;
    search->height = height - 1;
    search->component_count++;
    for (Py_ssize_t index = 0; index < count; index++)
        search->heights[nodes[index]] = -search->component_count;
    if (count == 1 && !needs_itself(graph, nodes[0]))
        return true;
    PyObject *members = PyList_New(0);
    bool is_done = members;
    for (Py_ssize_t index = 0; is_done && index < count; index++)
        if (graph->nodes[nodes[index]].is_rank)
            is_done = PyList_Append(members, mq_object(graph, nodes[index])) == 0;
    if (is_done && PyList_Size(members))
        is_done = PyList_Sort(members) == 0 && mq_append(search->found, with_cycle(search, members));
    Py_XDECREF(members);
    return is_done;
}

static void enter(struct search *search, Py_ssize_t node)
{
    search->stack[search->height++] = node;
    search->heights[node] = search->height;
    search->starts[search->start_count++] = search->height;
    search->path[search->depth++] = node;
}

static bool explore(struct search *search, Py_ssize_t root)
{
    enter(search, root);
    while (search->depth) {
        Py_ssize_t node = search->path[search->depth - 1];
        if (search->inputs_done[node] < search->graph->nodes[node].input_count) {
            Py_ssize_t input = mq_input(search->graph, node, search->inputs_done[node]++);
            if (!search->heights[input])
                enter(search, input);
            while (search->heights[input] > 0 &&
                   search->starts[search->start_count - 1] > search->heights[input])
                search->start_count--;
            continue;
        }
        search->depth--;
        if (search->starts[search->start_count - 1] == search->heights[node] &&
            !finish_component(search, search->starts[--search->start_count]))
            return false;
    }
    return true;
}

static PyObject *cycles(const struct graph *graph, PyObject *poor_starts)
{
    struct search search = {.graph = graph, .poor_starts = poor_starts, .found = PyList_New(0)};
    Py_ssize_t **arrays[] = {&search.heights,     &search.stack,     &search.starts, &search.path,
                             &search.inputs_done, &search.came_from, &search.queue,  &search.leads_back};
    const Py_ssize_t array_count = sizeof arrays / sizeof *arrays;
    Py_ssize_t *memory = mq_zeros(array_count * graph->count);
    bool is_done = search.found && memory;
    for (Py_ssize_t index = 0; is_done && index < array_count; index++)
        *arrays[index] = &memory[index * graph->count];
    for (Py_ssize_t root = 0; is_done && root < graph->waiter_count; root++)
        is_done = search.heights[root] || explore(&search, root);
    free(memory);
    return mq_result(search.found, is_done);
}

PyObject *mq_cycles(PyObject *self, PyObject *arguments)
{
    (void)self;
    PyObject *needs, *poor_starts;
    if (!PyArg_ParseTuple(arguments, "O!O", &PyDict_Type, &needs, &poor_starts))
        return NULL;
    struct graph graph;
    PyObject *result = mq_graph_open(&graph, needs) ? cycles(&graph, poor_starts) : NULL;
    mq_graph_close(&graph);
    return result;
}
