#include "module.h"
#include "../bindings.h"
#include "profile.h"

#define PROFILE "mpiqueues.profile"

static int parse_profile(PyObject *capsule, void *result)
{
    return (*(void **)result = PyCapsule_GetPointer(capsule, PROFILE)) != NULL;
}

static void end_profile(PyObject *capsule)
{
    struct mq_profile *profile = PyCapsule_GetPointer(capsule, PROFILE);
    PyThreadState *python = PyEval_SaveThread();
    mq_profile_free(profile);
    PyEval_RestoreThread(python);
    Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule));
}

static PyObject *start_profile(PyObject *self, PyObject *arguments)
{
    (void)self;
    PyObject *owner;
    struct mq_process *process;
    double rate;
    if (!PyArg_ParseTuple(arguments, "Od", &owner, &rate) || !mq_parse_process(owner, &process))
        return NULL;
    if (!(rate > 0 && rate < 1e6))
        return PyErr_Format(PyExc_ValueError, "no such rate can be kept");
    struct mq_profile *profile = mq_profile_start(process, rate);
    if (!profile)
        return PyErr_SetFromErrno(PyExc_OSError);
    PyObject *capsule = PyCapsule_New(profile, PROFILE, end_profile);
    if (!capsule) {
        mq_profile_free(profile);
        return NULL;
    }
    Py_INCREF(owner); /* This keeps the images alive. */
    PyCapsule_SetContext(capsule, owner);
    return capsule;
}

static PyObject *set_stride(PyObject *self, PyObject *arguments)
{
    (void)self;
    struct mq_profile *profile;
    int stride, with_pauses;
    if (!PyArg_ParseTuple(arguments, "O&ii", parse_profile, &profile, &stride, &with_pauses))
        return NULL;
    profile->stride = stride > 1 ? (uint64_t)stride : 1;
    profile->stride_with_pauses = with_pauses > 1 ? (uint64_t)with_pauses : 1;
    return Py_BuildValue("");
}

static PyObject *bytes_of(const void *bytes, size_t size)
{
    return PyBytes_FromStringAndSize(bytes, (Py_ssize_t)size);
}

static PyObject *take_samples(PyObject *self, PyObject *capsule)
{
    (void)self;
    struct mq_profile *profile;
    if (!parse_profile(capsule, &profile))
        return NULL;
    struct mq_harvest harvest = mq_profile_take(profile);
    PyObject *list = PyList_New(0);
    for (size_t used = 0; list && used < harvest.size;) {
        struct mq_record record;
        memcpy(&record, harvest.records + used, sizeof record);
        const unsigned char *addresses = harvest.records + used + sizeof record;
        size_t native = record.address_count * sizeof(uint64_t);
        size_t python = record.python_count * sizeof(struct mq_python_position);
        list = mq_append(list, Py_BuildValue("KiiNN", (unsigned long long)record.tick, record.thread,
                                             record.activity, bytes_of(addresses, native),
                                             bytes_of(addresses + native, python)));
        used += sizeof record + native + python;
    }
    free(harvest.records);
    return Py_BuildValue("NdddKiN", list, harvest.cost, harvest.elsewhere, harvest.held,
                         (unsigned long long)harvest.unfinished, harvest.error,
                         PyBool_FromLong(harvest.lacks_room));
}

static PyObject *block_at(PyObject *self, PyObject *arguments)
{
    (void)self;
    struct mq_process *process;
    unsigned long long address;
    if (!PyArg_ParseTuple(arguments, "O&K", mq_parse_process, &process, &address))
        return NULL;
    const struct mq_module *module = mq_process_module_at(process, address);
    Dwarf_Addr start = module ? address - module->bias : 0;
    Dwarf_Frame *frame = NULL;
    if (module && module->image->cfi && dwarf_cfi_addrframe(module->image->cfi, start, &frame) == 0)
        dwarf_frame_info(frame, &start, NULL, NULL);
    free(frame);
    return PyLong_FromUnsignedLongLong(start);
}

static PyObject *python_positions(PyObject *self, PyObject *arguments)
{
    (void)self;
    struct mq_process *process;
    struct mq_python python;
    struct mq_python_position positions[MQ_DEEPEST_PYTHON];
    int thread, is_main;
    if (!PyArg_ParseTuple(arguments, "O&ip", mq_parse_process, &process, &thread, &is_main))
        return NULL;
    uint64_t state = mq_python_open(process, &python) ? mq_python_thread(&python, thread, is_main) : 0;
    size_t count = state ? mq_python_positions(&python, state, positions, MQ_DEEPEST_PYTHON) : 0;
    return bytes_of(positions, count * sizeof *positions);
}

static PyObject *python_place(PyObject *self, PyObject *arguments)
{
    (void)self;
    struct mq_process *process;
    struct mq_python python;
    struct mq_python_place place;
    unsigned long long code, instruction;
    if (!PyArg_ParseTuple(arguments, "O&KK", mq_parse_process, &process, &code, &instruction))
        return NULL;
    if (!mq_python_open(process, &python) ||
        !mq_python_place_of(&python, (struct mq_python_position){code, instruction}, &place))
        return Py_BuildValue("");
    return Py_BuildValue("NNi", mq_text_or_none(place.function.text), mq_text_or_none(place.file.text),
                         place.line);
}

PyMethodDef mq_profile_methods[] = {
    {"start_profile", start_profile, METH_VARARGS, NULL},
    {"set_stride", set_stride, METH_VARARGS, NULL},
    {"take_samples", take_samples, METH_O, NULL},
    {"block_at", block_at, METH_VARARGS, NULL},
    {"python_positions", python_positions, METH_VARARGS, NULL},
    {"python_place", python_place, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
