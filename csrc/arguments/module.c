/* mpiqueues._arguments: the binding. _arguments.pyi describes each function. */
#include <Python.h>

#include "recover.h"
#include <string.h>

/* Well above the operations that a reader lists, since an array may also hold null requests. */
enum { MAX_NUMBERS = 1 << 22 };

/* An exception raised by `read` stays pending, fails every later read, and comes out as itself. */
static bool read_memory(void *read, uint64_t address, size_t size, void *bytes)
{
    if (PyErr_Occurred())
        return false;
    PyObject *result = PyObject_CallFunction(read, "Kn", (unsigned long long)address, (Py_ssize_t)size);
    PyObject *copy = result && result != Py_None ? PyBytes_FromObject(result) : NULL;
    bool is_whole = copy && (size_t)PyBytes_Size(copy) == size;
    if (is_whole)
        memcpy(bytes, PyBytes_AsString(copy), size);
    Py_XDECREF(copy);
    Py_XDECREF(result);
    return is_whole;
}

/* Each has another number of registers in a frame. */
static const struct mqa_processor *processor_of(PyObject *registers)
{
    return PyTuple_Size(registers) == mqa_aarch64.saved_count ? &mqa_aarch64 : &mqa_x86_64;
}

static int parse_frame(PyObject *registers, const struct mqa_processor *processor, struct mqa_frame *frame)
{
    memset(frame, 0, sizeof *frame);
    for (int i = 0; i < processor->saved_count; i++) {
        PyObject *value = PyTuple_GetItem(registers, i);
        if (value == Py_None)
            frame->lost |= BIT(i);
        else if (value)
            frame->saved[i] = PyLong_AsUnsignedLongLongMask(value);
        if (PyErr_Occurred())
            return 0;
    }
    return 1;
}

/* Takes over both. Returns the list, or null with an exception. */
static PyObject *append(PyObject *list, PyObject *item)
{
    if (!item || PyList_Append(list, item) != 0)
        Py_CLEAR(list);
    Py_XDECREF(item);
    return list;
}

static PyObject *describe(const struct mqa_found *found)
{
    if (!found->is_known)
        return Py_BuildValue("");
    PyObject *places = PyList_New(0);
    for (int i = 0; places && i < found->place_count; i++)
        places =
            append(places, Py_BuildValue("KIN", (unsigned long long)found->places[i].address,
                                         found->places[i].size, PyBool_FromLong(found->places[i].is_shared)));
    return Py_BuildValue("KNN", (unsigned long long)found->number, PyBool_FromLong(found->is_whole), places);
}

static PyObject *describe_all(const struct mqa_found *found)
{
    PyObject *list = PyList_New(0);
    for (int i = 0; list && i < MQA_ARGUMENTS; i++)
        list = append(list, describe(&found[i]));
    return list;
}

static PyObject *failure(void)
{
    return PyErr_Occurred() ? NULL : Py_BuildValue("");
}

static PyObject *from_caller(PyObject *self, PyObject *arguments)
{
    (void)self;
    struct mqa_frame frame;
    struct mqa_call call;
    PyObject *read, *registers;
    unsigned long long loader;
    unsigned wanted, choices;
    if (!PyArg_ParseTuple(arguments, "OKO!II", &read, &loader, &PyTuple_Type, &registers, &wanted, &choices))
        return NULL;
    struct mqa_memory memory = {read, read_memory, loader, processor_of(registers)};
    if (!parse_frame(registers, memory.processor, &frame))
        return NULL;
    if (!mqa_from_caller(&memory, &frame, wanted, choices, &call) || PyErr_Occurred())
        return failure();
    return Py_BuildValue("KNN", (unsigned long long)call.target, describe_all(call.arguments),
                         describe_all(call.integers));
}

static PyObject *from_callee(PyObject *self, PyObject *arguments)
{
    (void)self;
    struct mqa_frame frames[MQA_MAX_FRAMES];
    struct mqa_call call;
    PyObject *read, *list;
    unsigned long long loader, entry, program_counter;
    unsigned wanted, choices;
    if (!PyArg_ParseTuple(arguments, "OKKO!KII", &read, &loader, &entry, &PyList_Type, &list,
                          &program_counter, &wanted, &choices))
        return NULL;
    Py_ssize_t count = PyList_Size(list) < MQA_MAX_FRAMES ? PyList_Size(list) : MQA_MAX_FRAMES;
    const struct mqa_processor *processor = count > 0 ? processor_of(PyList_GetItem(list, 0)) : NULL;
    for (Py_ssize_t i = 0; i < count; i++)
        if (!parse_frame(PyList_GetItem(list, i), processor, &frames[i]))
            return NULL;
    if (count > 0 && count == PyList_Size(list))
        frames[count - 1].program_counter = program_counter;
    struct mqa_memory memory = {read, read_memory, loader, processor};
    if (!mqa_from_callee(&memory, entry, frames, (size_t)count, wanted, choices, &call) || PyErr_Occurred())
        return failure();
    return describe_all(call.arguments);
}

static PyObject *numbers(PyObject *self, PyObject *arguments)
{
    (void)self;
    PyObject *read;
    unsigned long long address;
    Py_ssize_t size, count;
    if (!PyArg_ParseTuple(arguments, "OKnn", &read, &address, &size, &count))
        return NULL;
    if ((size != 4 && size != 8) || count < 1 || count > MAX_NUMBERS)
        return failure();
    char *bytes = malloc((size_t)(size * count));
    struct mqa_memory memory = {read, read_memory, 0, NULL};
    PyObject *list =
        bytes && mqa_read(&memory, address, (size_t)(size * count), bytes) ? PyList_New(0) : NULL;
    for (Py_ssize_t i = 0; list && i < count; i++) {
        unsigned long long number = 0;
        memcpy(&number, bytes + i * size, (size_t)size);
        list = append(list, PyLong_FromUnsignedLongLong(number));
    }
    free(bytes);
    return list ? list : failure();
}

static PyMethodDef methods[] = {
    {"from_caller", from_caller, METH_VARARGS, NULL},
    {"from_callee", from_callee, METH_VARARGS, NULL},
    {"numbers", numbers, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef module = {
    PyModuleDef_HEAD_INIT,
    .m_name = "mpiqueues._arguments",
    .m_doc = "The arguments of a call that has not returned.",
    .m_methods = methods,
};

__attribute__((visibility("default"))) PyMODINIT_FUNC PyInit__arguments(void)
{
    PyObject *created = PyModule_Create(&module);
    if (created && (PyModule_AddIntConstant(created, "FOLLOW_JUMPS", MQA_FOLLOW_JUMPS) != 0 ||
                    PyModule_AddIntConstant(created, "MAX_NUMBERS", MAX_NUMBERS) != 0 ||
                    PyModule_AddIntConstant(created, "USE_CACHE", MQA_USE_CACHE) != 0 ||
                    PyModule_AddIntConstant(created, "BY_REFERENCE", MQA_BY_REFERENCE) != 0))
        Py_CLEAR(created);
    return created;
}
