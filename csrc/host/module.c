/* mpiqueues._host: the host's binding. A target is a Python object with `read`, `symbol` and `layout`;
 * inside gdb those are the inferior's memory, gdb.Value and gdb.lookup_type. If it has a `native` capsule,
 * that is used instead, and no Python runs during a walk.
 *
 * One build serves every Python from 3.9, so Py_RETURN_NONE and the "#" formats are avoided: newer
 * headers expand them to code that older interpreters cannot run. */
#include <Python.h>

#include "definition.h"
#include "isolate.h"
#include "peek.h"
#include <string.h>

static const char capsule_name[] = "mpiqueues.target";

/* An exception raised by the target stays pending, fails every later request, and comes out as itself. */
static bool cancelled(void *context)
{
    (void)context;
    return PyErr_Occurred() || PyErr_CheckSignals() != 0;
}

/* Takes over `result`. Returns the number of bytes copied: 0 for None, an exception, or too many. */
static size_t take_bytes(PyObject *result, void *bytes, size_t capacity)
{
    PyObject *copy = result && result != Py_None ? PyBytes_FromObject(result) : NULL;
    size_t size = copy ? (size_t)PyBytes_Size(copy) : 0;
    if (size > capacity)
        size = 0;
    if (size)
        memcpy(bytes, PyBytes_AsString(copy), size);
    Py_XDECREF(copy);
    Py_XDECREF(result);
    return size;
}

static PyObject *call_with_name(void *target, const char *method, const char *name)
{
    if (cancelled(target))
        return NULL;
    return PyObject_CallMethod(target, method, "(N)",
                               PyUnicode_DecodeLatin1(name, (Py_ssize_t)strlen(name), NULL));
}

static bool target_read(void *target, uint64_t address, size_t size, void *bytes)
{
    if (cancelled(target))
        return false;
    PyObject *result =
        PyObject_CallMethod(target, "read", "Kn", (unsigned long long)address, (Py_ssize_t)size);
    return take_bytes(result, bytes, size) == size;
}

static bool target_symbol(void *target, const char *name, uint64_t *address)
{
    PyObject *result = call_with_name(target, "symbol", name);
    bool found = result && result != Py_None;
    if (found)
        *address = PyLong_AsUnsignedLongLongMask(result);
    Py_XDECREF(result);
    return found && !PyErr_Occurred();
}

static size_t target_layout(void *target, const char *name, char *text)
{
    return take_bytes(call_with_name(target, "layout", name), text, MQ_MAX_TRANSFER);
}

static struct mq_target target_of(PyObject *object)
{
    struct mq_target target = {object, target_read, target_symbol, target_layout, cancelled};
    PyObject *native =
        PyObject_HasAttrString(object, "native") ? PyObject_GetAttrString(object, "native") : NULL;
    if (native && PyCapsule_IsValid(native, capsule_name)) {
        target = *(const struct mq_target *)PyCapsule_GetPointer(native, capsule_name);
        target.cancelled = cancelled;
    }
    Py_XDECREF(native);
    return target;
}

static int parse_abi(PyObject *tuple, void *result)
{
    struct mq_abi *abi = result;
    mqs_type_sizes *sizes = &abi->sizes;
    return PyArg_ParseTuple(tuple, "iiiiip", &sizes->short_size, &sizes->int_size, &sizes->long_size,
                            &sizes->long_long_size, &sizes->pointer_size, &abi->big_endian);
}

static PyObject *walk(PyObject *self, PyObject *arguments)
{
    (void)self;
    struct mq_plan plan;
    struct mq_isolation isolation;
    PyObject *object, *packed, *found;
    const char *library;
    int show_prints, detail = 0;
    memset(&plan, 0, sizeof plan);
    if (!PyArg_ParseTuple(arguments, "OO&yiippSSydp", &object, parse_abi, &plan.abi, &library,
                          &plan.world_rank, &plan.block_size, &plan.use_extension, &plan.list_queues, &packed,
                          &found, &isolation.worker, &isolation.seconds, &show_prints))
        return NULL;
    if ((plan.block_size && plan.block_size < 4) || plan.block_size > MQ_MAX_TRANSFER ||
        (plan.block_size & (plan.block_size - 1)))
        return PyErr_Format(PyExc_ValueError, "bad block size %d", plan.block_size);
    if ((size_t)PyBytes_Size(found) > sizeof plan.found)
        return PyErr_Format(PyExc_ValueError, "too many found values");
    memcpy(plan.found, PyBytes_AsString(found), (size_t)PyBytes_Size(found));
    (void)snprintf(plan.library, sizeof plan.library, "%s", library);
    isolation.show_prints = show_prints;
    plan.question_count = (size_t)PyBytes_Size(packed) / sizeof(mqsx_question);
    const mqsx_question *questions = (const void *)PyBytes_AsString(packed);
    struct mq_target target = target_of(object);
    enum mq_ending ending = MQ_EXITED;
    struct mq_report report = {.file = -1};
    if (*isolation.worker)
        ending = mq_walk_isolated(&isolation, &plan, questions, &target, &report, &detail);
    else
        mq_walk(&plan, questions, &target, &report);
    PyObject *text = PyErr_Occurred()
                         ? NULL
                         : PyBytes_FromStringAndSize(report.text.bytes, (Py_ssize_t)report.text.length);
    mq_report_release(&report);
    return text ? Py_BuildValue("Nii", text, (int)ending, detail) : NULL;
}

static void append_string(void *list, const char *text)
{
    PyObject *string = PyErr_Occurred() ? NULL : PyUnicode_DecodeFSDefault(text);
    if (string)
        PyList_Append(list, string);
    Py_XDECREF(string);
}

static PyObject *strings(PyObject *self, PyObject *arguments)
{
    (void)self;
    PyObject *object;
    struct mq_abi abi;
    const char *symbol;
    int indirection;
    if (!PyArg_ParseTuple(arguments, "OO&si", &object, parse_abi, &abi, &symbol, &indirection))
        return NULL;
    struct mq_target target = target_of(object);
    PyObject *list = PyList_New(0);
    if (list)
        mq_peek_strings(&target, &abi, symbol, indirection, append_string, list);
    if (!PyErr_Occurred())
        return list;
    Py_XDECREF(list);
    return NULL;
}

static PyObject *definition(PyObject *self, PyObject *arguments)
{
    (void)self, (void)arguments;
    return PyUnicode_FromString(MQ_DEFINITION);
}

static PyMethodDef methods[] = {
    {"walk", walk, METH_VARARGS, "Lead an MQS library through a target; see _host.pyi."},
    {"strings", strings, METH_VARARGS, "The strings that a symbol of the target leads to."},
    {"definition", definition, METH_NOARGS, "The records of csrc/include/fields.h."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef module = {
    PyModuleDef_HEAD_INIT,
    .m_name = "mpiqueues._host",
    .m_doc = "The MQS host.",
    .m_methods = methods,
};

__attribute__((visibility("default"))) PyMODINIT_FUNC PyInit__host(void)
{
    return PyModule_Create(&module);
}
