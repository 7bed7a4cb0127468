#include "module.h"
#include "../bindings.h"
#include "exceptions.h"
#include "python_frames.h"
#include "signals.h"
#include "variables.h"
#include <string.h>

#define MAX_STEPS 32
#define MAX_PLACES 200

struct parsed_path {
    struct mq_path path;
    struct mq_step steps[MAX_STEPS];
};

/* (name, ((kind, name, index), ...)), with the names as bytes. */
static int parse_path(PyObject *tuple, void *result)
{
    struct parsed_path *parsed = result;
    PyObject *steps;
    if (!PyArg_ParseTuple(tuple, "yO!", &parsed->path.name, &PyTuple_Type, &steps))
        return 0;
    parsed->path.steps = parsed->steps;
    parsed->path.count = (size_t)PyTuple_Size(steps);
    if (parsed->path.count > MAX_STEPS) {
        PyErr_SetString(PyExc_OverflowError, "too many steps");
        return 0;
    }
    for (size_t i = 0; i < parsed->path.count; i++) {
        int kind;
        long long index;
        if (!PyArg_ParseTuple(PyTuple_GetItem(steps, (Py_ssize_t)i), "iyL", &kind, &parsed->steps[i].name,
                              &index))
            return 0;
        parsed->steps[i].kind = (enum mq_step_kind)kind;
        parsed->steps[i].index = index;
    }
    return 1;
}

static PyObject *built(const struct mq_value *value)
{
    return Py_BuildValue("iNLLii", value->kind, mq_text_or_none(value->text), (long long)value->first,
                         (long long)value->length, value->line, value->is_set);
}

static void add_local(void *context, const char *name, const struct mq_value *value)
{
    PyObject **list = context;
    if (*list)
        *list = mq_append(*list, Py_BuildValue("NN", mq_text_or_none(name), built(value)));
}

struct parsed_stack {
    struct mq_frame frames[MQ_MAX_FRAMES];
    size_t count;
    struct mq_sample sample;
};

/* (frames, top, stack) */
static int parse_stack(PyObject *tuple, void *result)
{
    struct parsed_stack *parsed = result;
    PyObject *frames, *stack;
    unsigned long long top;
    if (!PyArg_ParseTuple(tuple, "SKS", &frames, &top, &stack))
        return 0;
    size_t count = (size_t)PyBytes_Size(frames) / sizeof *parsed->frames, size = (size_t)PyBytes_Size(stack);
    parsed->count = count < MQ_MAX_FRAMES ? count : MQ_MAX_FRAMES;
    memcpy(parsed->frames, PyBytes_AsString(frames), parsed->count * sizeof *parsed->frames);
    parsed->sample.thread.registers[MQ_STACK_POINTER] = top;
    parsed->sample.stack_size = size < MQ_STACK_COPY ? size : MQ_STACK_COPY;
    memcpy(parsed->sample.stack, PyBytes_AsString(stack), parsed->sample.stack_size);
    return 1;
}

static PyObject *variable(PyObject *self, PyObject *arguments)
{
    (void)self;
    struct mq_process *process;
    struct parsed_stack stack;
    struct parsed_path parsed = {0};
    struct mq_value value;
    Py_ssize_t index;
    int level;
    if (!PyArg_ParseTuple(arguments, "O&O&ni|O&", mq_parse_process, &process, parse_stack, &stack, &index,
                          &level, parse_path, &parsed))
        return NULL;
    if (index < 0 || (size_t)index + 1 >= stack.count)
        return PyErr_Format(PyExc_IndexError, "frame %zd has no caller", index);
    struct mq_viewpoint viewpoint = {process, stack.frames[index], stack.frames[index + 1], level};
    PyObject *list = parsed.path.name ? NULL : PyList_New(0);
    process->sample = &stack.sample;
    if (parsed.path.name)
        mq_read_variable(&viewpoint, &parsed.path, &value);
    else
        mq_each_local(&viewpoint, add_local, &list);
    process->sample = NULL;
    return parsed.path.name ? built(&value) : list;
}

static PyObject *thrown(PyObject *self, PyObject *arguments)
{
    (void)self;
    struct mq_process *process;
    struct parsed_stack stack;
    struct mq_exception found;
    char symbol[sizeof found.type + 4];
    if (!PyArg_ParseTuple(arguments, "O&O&", mq_parse_process, &process, parse_stack, &stack))
        return NULL;
    process->sample = &stack.sample;
    bool is_found = mq_find_exception(process, stack.frames, stack.count, &found);
    process->sample = NULL;
    if (!is_found)
        return Py_BuildValue("");
    /* A star marks a type that is private to its file. */
    (void)snprintf(symbol, sizeof symbol, "_ZTS%s", found.type + (found.type[0] == '*'));
    return Py_BuildValue("NN", mq_demangled(symbol), mq_text_or_none(found.message));
}

static PyObject *signal_of(PyObject *self, PyObject *arguments)
{
    (void)self;
    struct mq_process *process;
    struct parsed_stack stack;
    Py_ssize_t index;
    unsigned long long blocked;
    if (!PyArg_ParseTuple(arguments, "O&O&nK", mq_parse_process, &process, parse_stack, &stack, &index,
                          &blocked))
        return NULL;
    process->sample = &stack.sample;
    int number =
        index >= 0 && (size_t)index < stack.count ? mq_signal_of(process, &stack.frames[index], blocked) : 0;
    process->sample = NULL;
    return PyLong_FromLong(number);
}

static PyObject *place_of(const struct mq_python_place *place)
{
    return Py_BuildValue("NNiK", mq_text_or_none(place->function.text), mq_text_or_none(place->file.text),
                         place->line, (unsigned long long)place->frame);
}

/* Gives 0 for the thread's state, with no exception, if it has none. */
static bool parse_thread(PyObject *arguments, struct mq_python *python, uint64_t *state)
{
    struct mq_process *process;
    int thread, is_main;
    if (!PyArg_ParseTuple(arguments, "O&ip", mq_parse_process, &process, &thread, &is_main))
        return false;
    *state = mq_python_open(process, python) ? mq_python_thread(python, thread, is_main) : 0;
    return true;
}

static PyObject *python_frames(PyObject *self, PyObject *arguments)
{
    (void)self;
    struct mq_python python;
    struct mq_python_place place = {0};
    uint64_t state;
    PyObject *list = parse_thread(arguments, &python, &state) ? PyList_New(0) : NULL;
    for (int i = 0; list && state && i < MAX_PLACES && mq_python_next_frame(&python, state, &place); i++)
        list = mq_append(list, place_of(&place));
    return list;
}

static PyObject *python_variable(PyObject *self, PyObject *arguments)
{
    (void)self;
    struct mq_process *process;
    struct mq_python python;
    struct parsed_path parsed = {0};
    struct mq_value value;
    unsigned long long frame;
    if (!PyArg_ParseTuple(arguments, "O&K|O&", mq_parse_process, &process, &frame, parse_path, &parsed))
        return NULL;
    mq_python_open(process, &python); /* It has given the frame. */
    if (parsed.path.name) {
        mq_python_read_variable(&python, frame, &parsed.path, &value);
        return built(&value);
    }
    PyObject *list = PyList_New(0);
    mq_python_each_local(&python, frame, add_local, &list);
    return list;
}

static PyObject *raised(PyObject *self, PyObject *arguments)
{
    (void)self;
    enum { ARGUMENTS = 24, MOST_ARGUMENTS = 4, LONGEST_TRACEBACK = 2000 };
    struct mq_python python;
    struct mq_python_place place = {0};
    uint64_t state;
    char type[128];
    if (!parse_thread(arguments, &python, &state))
        return NULL;
    uint64_t exception = state ? mq_python_exception(&python, state) : 0;
    if (!exception)
        return Py_BuildValue("");
    mq_python_type_name(&python, exception, type, sizeof type);
    PyObject *given = PyList_New(0);
    for (int i = 0; given && i < MOST_ARGUMENTS; i++) {
        struct mq_value value = {0};
        uint64_t argument = mq_python_element(&python, mq_python_word(&python, exception + ARGUMENTS), i);
        mq_python_describe(&python, argument, &value);
        given = argument ? mq_append(given, built(&value)) : given;
    }
    PyObject *places = PyList_New(0);
    for (int i = 0; places && i < LONGEST_TRACEBACK && mq_python_next_raiser(&python, exception, &place); i++)
        places = mq_append(places, place_of(&place));
    return Py_BuildValue("NNN", mq_text_or_none(type), given, places);
}

PyMethodDef mq_value_methods[] = {
    {"variable", variable, METH_VARARGS, NULL},
    {"local_variables", variable, METH_VARARGS, NULL},
    {"signal_of", signal_of, METH_VARARGS, NULL},
    {"thrown", thrown, METH_VARARGS, NULL},
    {"python_frames", python_frames, METH_VARARGS, NULL},
    {"python_variable", python_variable, METH_VARARGS, NULL},
    {"python_locals", python_variable, METH_VARARGS, NULL},
    {"raised", raised, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
