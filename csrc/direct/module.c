/* mpiqueues._direct: live processes, cores and ELF files without gdb. _direct.pyi describes each function. */
#include <Python.h>

#include "bindings.h"
#include "places.h"
#include "profile/module.h"
#include "sample.h"
#include "types.h"
#include "unwind.h"
#include "values/module.h"
#include <elfutils/libdwelf.h>
#include <errno.h>
#include <string.h>
#include <sys/procfs.h>

#define IMAGE "mpiqueues.image"
#define MAX_PLACES 32
#define MAX_BYTES (1 << 20)
#define READ_ONLY 0x100 /* PyBUF_READ, which the stable ABI of Python 3.9 lacks. */

static PyObject *none(void)
{
    return Py_BuildValue("");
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
    return image ? PyCapsule_New(image, IMAGE, close_image) : none();
}

static PyObject *contents(PyObject *self, PyObject *capsule)
{
    (void)self;
    struct mq_image *image;
    size_t size = 0;
    if (!parse_image(capsule, &image))
        return NULL;
    char *bytes = elf_rawfile(image->elf, &size);
    return PyMemoryView_FromMemory(bytes ? bytes : "", bytes ? (Py_ssize_t)size : 0, READ_ONLY);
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

static PyObject *has_debug_information(PyObject *self, PyObject *capsule)
{
    (void)self;
    struct mq_image *image;
    Dwarf_Addr bias;
    return parse_image(capsule, &image) ? PyBool_FromLong(mq_image_dwarf(image, &bias) != NULL) : NULL;
}

static PyObject *link_address(PyObject *self, PyObject *arguments)
{
    (void)self;
    struct mq_image *image;
    long long offset;
    if (!PyArg_ParseTuple(arguments, "O&L", parse_image, &image, &offset))
        return NULL;
    uint64_t address = image->low;
    if (offset >= 0 && !mq_image_address(image, (uint64_t)offset, &address))
        return none();
    return PyLong_FromUnsignedLongLong(address);
}

static PyObject *places(PyObject *self, PyObject *arguments)
{
    (void)self;
    struct mq_image *image;
    struct mq_place found[MAX_PLACES];
    unsigned long long address;
    int use_debug;
    if (!PyArg_ParseTuple(arguments, "O&Kp", parse_image, &image, &address, &use_debug))
        return NULL;
    size_t count = mq_image_places(image, address, use_debug, found, MAX_PLACES);
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < count; i++)
        list = mq_append(list, Py_BuildValue("NNi", mq_demangled(found[i].function),
                                             mq_text_or_none(found[i].file), found[i].line));
    return list;
}

static void close_process(PyObject *capsule)
{
    mq_process_free(PyCapsule_GetPointer(capsule, MQ_TARGET));
    Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule));
}

static PyObject *open_process(PyObject *self, PyObject *arguments)
{
    (void)self;
    int pid;
    PyObject *modules;
    if (!PyArg_ParseTuple(arguments, "iO!", &pid, &PyTuple_Type, &modules))
        return NULL;
    struct mq_process *process = mq_process_new((size_t)PyTuple_Size(modules));
    if (!process)
        return PyErr_NoMemory();
    process->pid = pid;
    PyObject *capsule = PyCapsule_New(process, MQ_TARGET, close_process);
    if (!capsule) {
        mq_process_free(process);
        return NULL;
    }
    Py_INCREF(modules); /* This keeps the images alive. */
    PyCapsule_SetContext(capsule, modules);
    for (size_t i = 0; i < process->module_count; i++) {
        unsigned long long bias = 0;
        if (!PyArg_ParseTuple(PyTuple_GetItem(modules, (Py_ssize_t)i), "O&K", parse_image,
                              &process->modules[i].image, &bias)) {
            Py_DECREF(capsule);
            return NULL;
        }
        process->images_key += process->modules[i].image->key;
        process->modules[i].bias = bias;
    }
    return capsule;
}

static PyObject *set_core(PyObject *self, PyObject *arguments)
{
    (void)self;
    struct mq_process *process;
    PyObject *segments, *statuses;
    int file;
    if (!PyArg_ParseTuple(arguments, "O&iSS", mq_parse_process, &process, &file, &segments, &statuses))
        return NULL;
    size_t segment_count = (size_t)PyBytes_Size(segments) / sizeof *process->segments;
    size_t thread_count = (size_t)PyBytes_Size(statuses) / sizeof(struct elf_prstatus);
    process->core_file = file;
    process->segments = calloc(segment_count + 1, sizeof *process->segments);
    process->threads = calloc(thread_count + 1, sizeof *process->threads);
    if (!process->segments || !process->threads)
        return PyErr_NoMemory();
    memcpy(process->segments, PyBytes_AsString(segments), segment_count * sizeof *process->segments);
    for (size_t i = 0; i < thread_count; i++) {
        struct elf_prstatus status;
        struct user_regs_struct registers;
        memcpy(&status, PyBytes_AsString(statuses) + i * sizeof status, sizeof status);
        memcpy(&registers, status.pr_reg, sizeof registers);
        process->threads[i].id = status.pr_pid;
        mq_take_registers(&registers, process->threads[i].registers);
    }
    process->segment_count = segment_count;
    process->thread_count = thread_count;
    return none();
}

static PyObject *set_mpi(PyObject *self, PyObject *arguments)
{
    (void)self;
    struct mq_process *process;
    const char *name;
    uint64_t address;
    if (!PyArg_ParseTuple(arguments, "O&s", mq_parse_process, &process, &name))
        return NULL;
    const struct mq_module *module = mq_process_find(process, name, &address);
    if (!module)
        return none();
    process->mpi = module->image;
    return PyLong_FromSsize_t(module - process->modules);
}

static PyObject *read_memory(PyObject *self, PyObject *arguments)
{
    (void)self;
    struct mq_process *process;
    unsigned long long address;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "O&Kn", mq_parse_process, &process, &address, &size))
        return NULL;
    if (size < 0 || size > MAX_BYTES)
        return none();
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, size);
    if (!bytes || mq_process_read(process, address, (size_t)size, PyBytes_AsString(bytes)))
        return bytes;
    Py_DECREF(bytes);
    return none();
}

static PyObject *symbol(PyObject *self, PyObject *arguments)
{
    (void)self;
    struct mq_process *process;
    const char *name;
    uint64_t address;
    if (!PyArg_ParseTuple(arguments, "O&s", mq_parse_process, &process, &name))
        return NULL;
    return process->target.symbol(process, name, &address) ? PyLong_FromUnsignedLongLong(address) : none();
}

static PyObject *layout(PyObject *self, PyObject *arguments)
{
    (void)self;
    static char text[MQ_MAX_TRANSFER];
    struct mq_process *process;
    const char *name;
    if (!PyArg_ParseTuple(arguments, "O&s", mq_parse_process, &process, &name))
        return NULL;
    size_t length = process->target.layout(process, name, text);
    return length ? PyBytes_FromStringAndSize(text, (Py_ssize_t)length) : none();
}

static PyObject *module_at(PyObject *self, PyObject *arguments)
{
    (void)self;
    struct mq_process *process;
    unsigned long long address;
    if (!PyArg_ParseTuple(arguments, "O&K", mq_parse_process, &process, &address))
        return NULL;
    const struct mq_module *module = mq_process_module_at(process, address);
    return PyLong_FromSize_t(module ? (size_t)(module - process->modules) : process->module_count);
}

static PyObject *callee(PyObject *self, PyObject *arguments)
{
    (void)self;
    struct mq_process *process;
    unsigned long long address;
    if (!PyArg_ParseTuple(arguments, "O&K", mq_parse_process, &process, &address))
        return NULL;
    return PyLong_FromUnsignedLongLong(mq_callee(process, address));
}

static PyObject *unwound(const struct mq_process *process, const struct mq_thread *thread)
{
    struct mq_frame frames[MQ_MAX_FRAMES];
    size_t count = mq_unwind(process, thread, frames, MQ_MAX_FRAMES);
    return PyBytes_FromStringAndSize((char *)frames, (Py_ssize_t)(count * sizeof *frames));
}

static PyObject *stacks(PyObject *self, PyObject *capsule)
{
    (void)self;
    struct mq_process *process;
    PyObject *list = mq_parse_process(capsule, &process) ? PyList_New(0) : NULL;
    for (size_t i = 0; list && i < process->thread_count; i++)
        list = mq_append(
            list, Py_BuildValue("iN", (int)process->threads[i].id, unwound(process, &process->threads[i])));
    return list;
}

static PyObject *sample_thread(PyObject *self, PyObject *arguments)
{
    (void)self;
    struct mq_process *process;
    struct mq_sample sample;
    int pausing;
    double seconds;
    if (!PyArg_ParseTuple(arguments, "O&iid", mq_parse_process, &process, &sample.thread.id, &pausing,
                          &seconds))
        return NULL;
    PyThreadState *python = PyEval_SaveThread();
    int error = mq_take_sample(&sample, (enum mq_pausing)pausing, seconds);
    PyEval_RestoreThread(python);
    if (error) {
        errno = error;
        return PyErr_SetFromErrno(PyExc_OSError);
    }
    process->sample = &sample;
    PyObject *frames = unwound(process, &sample.thread);
    process->sample = NULL;
    return Py_BuildValue("NKNd", frames, (unsigned long long)sample.thread.registers[MQ_STACK_POINTER],
                         PyBytes_FromStringAndSize((char *)sample.stack, (Py_ssize_t)sample.stack_size),
                         sample.held);
}

static PyObject *set_stack_pointers(PyObject *self, PyObject *arguments)
{
    (void)self;
    struct mq_process *process;
    PyObject *pointers;
    if (!PyArg_ParseTuple(arguments, "O&O!", mq_parse_process, &process, &PyList_Type, &pointers))
        return NULL;
    Py_ssize_t count = PyList_Size(pointers);
    struct mq_thread *threads = calloc((size_t)count + 1, sizeof *threads);
    if (!threads)
        return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count; i++)
        threads[i].registers[MQ_STACK_POINTER] = PyLong_AsUnsignedLongLongMask(PyList_GetItem(pointers, i));
    free(process->threads);
    process->threads = threads;
    process->thread_count = (size_t)count;
    return PyErr_Occurred() ? NULL : none();
}

static PyMethodDef methods[] = {
    {"open_image", open_image, METH_VARARGS, NULL},
    {"contents", contents, METH_O, NULL},
    {"build_id", build_id, METH_O, NULL},
    {"has_debug_information", has_debug_information, METH_O, NULL},
    {"link_address", link_address, METH_VARARGS, NULL},
    {"places", places, METH_VARARGS, NULL},
    {"open_process", open_process, METH_VARARGS, NULL},
    {"set_core", set_core, METH_VARARGS, NULL},
    {"set_mpi", set_mpi, METH_VARARGS, NULL},
    {"read", read_memory, METH_VARARGS, NULL},
    {"symbol", symbol, METH_VARARGS, NULL},
    {"layout", layout, METH_VARARGS, NULL},
    {"module_at", module_at, METH_VARARGS, NULL},
    {"callee", callee, METH_VARARGS, NULL},
    {"sample", sample_thread, METH_VARARGS, NULL},
    {"set_stack_pointers", set_stack_pointers, METH_VARARGS, NULL},
    {"stacks", stacks, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef module = {
    PyModuleDef_HEAD_INIT,
    .m_name = "mpiqueues._direct",
    .m_doc = "Live processes and cores without gdb.",
    .m_methods = methods,
};

__attribute__((visibility("default"))) PyMODINIT_FUNC PyInit__direct(void)
{
    PyObject *created = PyModule_Create(&module);
    if (created && (PyModule_AddFunctions(created, mq_value_methods) != 0 ||
                    PyModule_AddFunctions(created, mq_profile_methods) != 0 ||
                    PyModule_AddIntConstant(created, "MACHINE", MQ_MACHINE) != 0 ||
                    PyModule_AddIntConstant(created, "SAVED_COUNT", MQ_SAVED_COUNT) != 0 ||
                    PyModule_AddIntConstant(created, "STATUS_SIZE", sizeof(struct elf_prstatus)) != 0))
        Py_CLEAR(created);
    return created;
}
