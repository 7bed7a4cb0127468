/* mpiqueues._direct: live processes and ELF files without gdb. _direct.pyi describes each function. */
#include <Python.h>

#include "types.h"
#include "unwind.h"
#include <dlfcn.h>
#include <elfutils/libdwelf.h>
#include <errno.h>
#include <string.h>

#define IMAGE "mpiqueues.image"
#define PAUSE "mpiqueues.pause"
#define MOST_FRAMES 200
#define MOST_BYTES (1 << 20)

static PyObject *text_or_none(const char *text)
{
    return text ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace") : Py_BuildValue("");
}

static int parse_image(PyObject *capsule, void *result)
{
    return (*(void **)result = PyCapsule_GetPointer(capsule, IMAGE)) != NULL;
}

static void close_image(PyObject *capsule)
{
    mq_image_close(PyCapsule_GetPointer(capsule, IMAGE));
}

static PyObject *open_image(PyObject *self, PyObject *arguments)
{
    (void)self;
    int file;
    const char *path;
    if (!PyArg_ParseTuple(arguments, "iy", &file, &path))
        return NULL;
    struct mq_image *image = mq_image_open(file, path);
    return image ? PyCapsule_New(image, IMAGE, close_image) : Py_BuildValue("");
}

static PyObject *build_id(PyObject *self, PyObject *capsule)
{
    (void)self;
    struct mq_image *image;
    const void *bytes = "";
    if (!parse_image(capsule, &image))
        return NULL;
    ssize_t size = dwelf_elf_gnu_build_id(image->elf, &bytes);
    return PyBytes_FromStringAndSize(bytes, size > 0 ? size : 0);
}

static PyObject *link_address(PyObject *self, PyObject *arguments)
{
    (void)self;
    struct mq_image *image;
    unsigned long long offset;
    uint64_t address;
    if (!PyArg_ParseTuple(arguments, "O&K", parse_image, &image, &offset))
        return NULL;
    return mq_image_address(image, offset, &address) ? PyLong_FromUnsignedLongLong(address)
                                                     : Py_BuildValue("");
}

static void add_name(void *dictionary, const char *name, uint64_t value)
{
    PyObject *key =
        PyErr_Occurred() ? NULL : PyUnicode_DecodeLatin1(name, (Py_ssize_t)strcspn(name, "@"), NULL);
    PyObject *number = key ? PyLong_FromUnsignedLongLong(value) : NULL;
    if (number)
        PyDict_SetItem(dictionary, key, number);
    Py_XDECREF(key);
    Py_XDECREF(number);
}

static PyObject *unless_failed(PyObject *result)
{
    if (!PyErr_Occurred())
        return result;
    Py_XDECREF(result);
    return NULL;
}

static PyObject *symbols(PyObject *self, PyObject *capsule)
{
    (void)self;
    struct mq_image *image;
    PyObject *result = parse_image(capsule, &image) ? PyDict_New() : NULL;
    if (result)
        mq_image_symbols(image, add_name, result);
    return unless_failed(result);
}

static PyObject *types(PyObject *self, PyObject *capsule)
{
    (void)self;
    struct mq_image *image;
    PyObject *result = parse_image(capsule, &image) ? PyDict_New() : NULL;
    if (result)
        mq_image_types(image, add_name, result);
    return unless_failed(result);
}

static PyObject *fields(PyObject *self, PyObject *arguments)
{
    (void)self;
    struct mq_image *image;
    unsigned long long key;
    PyObject *offsets = PyArg_ParseTuple(arguments, "O&K", parse_image, &image, &key) ? PyDict_New() : NULL;
    if (!offsets)
        return NULL;
    int size = mq_type_fields(image, key, add_name, offsets);
    return unless_failed(Py_BuildValue("iN", size, offsets));
}

/* Wherever there are C++ names there is the C++ library, which the tool does not otherwise need. */
static char *demangle(const char *name)
{
    static char *(*demangler)(const char *, char *, size_t *, int *);
    if (!name || strncmp(name, "_Z", 2) != 0)
        return NULL;
    void *library = demangler ? NULL : dlopen("libstdc++.so.6", RTLD_LAZY);
    if (library)
        *(void **)&demangler = dlsym(library, "__cxa_demangle");
    return demangler ? demangler(name, NULL, NULL, NULL) : NULL;
}

static PyObject *place(PyObject *self, PyObject *arguments)
{
    (void)self;
    struct mq_image *image;
    unsigned long long address;
    int with_line, line = 0;
    if (!PyArg_ParseTuple(arguments, "O&Kp", parse_image, &image, &address, &with_line))
        return NULL;
    const char *function = mq_image_function(image, address);
    const char *file = with_line ? mq_image_line(image, address, &line) : NULL;
    char *readable = demangle(function);
    PyObject *result =
        Py_BuildValue("NNi", text_or_none(readable ? readable : function), text_or_none(file), line);
    free(readable);
    return result;
}

static PyObject *read_memory(PyObject *self, PyObject *arguments)
{
    (void)self;
    int pid;
    unsigned long long address;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "iKn", &pid, &address, &size))
        return NULL;
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, size <= MOST_BYTES ? size : -1);
    if (!bytes || mq_read_process(pid, address, (size_t)size, PyBytes_AsString(bytes)))
        return bytes;
    Py_DECREF(bytes);
    return Py_BuildValue("");
}

static PyObject *callee(PyObject *self, PyObject *arguments)
{
    (void)self;
    int pid;
    unsigned long long address;
    return PyArg_ParseTuple(arguments, "iK", &pid, &address)
               ? PyLong_FromUnsignedLongLong(mq_callee(pid, address))
               : NULL;
}

static void release_pause(PyObject *capsule)
{
    struct mq_pause *pause = PyCapsule_GetPointer(capsule, PAUSE);
    if (pause->threads)
        mq_resume(pause);
    free(pause);
}

static PyObject *pause_process(PyObject *self, PyObject *arguments)
{
    (void)self;
    int pid;
    double seconds;
    if (!PyArg_ParseTuple(arguments, "id", &pid, &seconds))
        return NULL;
    struct mq_pause *pause = calloc(1, sizeof *pause);
    PyObject *capsule = pause ? PyCapsule_New(pause, PAUSE, release_pause) : PyErr_NoMemory();
    if (!capsule) {
        free(pause);
        return NULL;
    }
    int error = mq_pause(pause, pid, seconds);
    if (!error)
        return capsule;
    Py_DECREF(capsule);
    errno = error;
    return PyErr_SetFromErrno(PyExc_OSError);
}

static PyObject *resume(PyObject *self, PyObject *capsule)
{
    (void)self;
    struct mq_pause *pause = PyCapsule_GetPointer(capsule, PAUSE);
    if (pause && pause->threads)
        mq_resume(pause);
    return pause ? Py_BuildValue("") : NULL;
}

/* The caller keeps each image alive. */
static struct mq_image *find_image(void *finder, uint64_t address, uint64_t *bias)
{
    struct mq_image *image = NULL;
    unsigned long long value = 0;
    PyObject *found =
        PyErr_Occurred() ? NULL : PyObject_CallFunction(finder, "K", (unsigned long long)address);
    if (found && found != Py_None && !PyArg_ParseTuple(found, "O&K", parse_image, &image, &value))
        image = NULL;
    Py_XDECREF(found);
    *bias = value;
    return image;
}

static PyObject *stacks(PyObject *self, PyObject *arguments)
{
    (void)self;
    PyObject *capsule, *finder;
    const struct mq_pause *pause =
        PyArg_ParseTuple(arguments, "OO", &capsule, &finder) ? PyCapsule_GetPointer(capsule, PAUSE) : NULL;
    PyObject *result = pause ? PyList_New(0) : NULL;
    for (size_t i = 0; result && i < pause->count && !PyErr_Occurred(); i++) {
        struct mq_frame frames[MOST_FRAMES];
        const struct mq_thread *thread = &pause->threads[i];
        if (!thread->stopped)
            continue;
        size_t count = mq_unwind(pause->pid, thread, find_image, finder, frames, MOST_FRAMES);
        PyObject *entry =
            Py_BuildValue("iN", (int)thread->id,
                          PyBytes_FromStringAndSize((char *)frames, (Py_ssize_t)(count * sizeof *frames)));
        if (entry)
            PyList_Append(result, entry);
        Py_XDECREF(entry);
    }
    return unless_failed(result);
}

static PyObject *stack_pointer(PyObject *self, PyObject *arguments)
{
    (void)self;
    PyObject *capsule;
    Py_ssize_t index;
    const struct mq_pause *pause =
        PyArg_ParseTuple(arguments, "On", &capsule, &index) ? PyCapsule_GetPointer(capsule, PAUSE) : NULL;
    for (size_t i = 0; pause && i < pause->count; i++)
        if (pause->threads[i].stopped && index-- == 0)
            return PyLong_FromUnsignedLongLong(pause->threads[i].registers[MQ_STACK_POINTER]);
    return pause ? Py_BuildValue("") : NULL;
}

static PyMethodDef methods[] = {
    {"open_image", open_image, METH_VARARGS, NULL},
    {"build_id", build_id, METH_O, NULL},
    {"link_address", link_address, METH_VARARGS, NULL},
    {"symbols", symbols, METH_O, NULL},
    {"types", types, METH_O, NULL},
    {"fields", fields, METH_VARARGS, NULL},
    {"place", place, METH_VARARGS, NULL},
    {"read", read_memory, METH_VARARGS, NULL},
    {"callee", callee, METH_VARARGS, NULL},
    {"pause", pause_process, METH_VARARGS, NULL},
    {"resume", resume, METH_O, NULL},
    {"stacks", stacks, METH_VARARGS, NULL},
    {"stack_pointer", stack_pointer, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef module = {
    PyModuleDef_HEAD_INIT,
    .m_name = "mpiqueues._direct",
    .m_doc = "Live processes without gdb.",
    .m_methods = methods,
};

__attribute__((visibility("default"))) PyMODINIT_FUNC PyInit__direct(void)
{
    return PyModule_Create(&module);
}
