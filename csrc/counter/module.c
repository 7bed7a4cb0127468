/* mpiqueues._counter: count whether a thread reaches an address, with one of the processor's debug registers.
 *
 * The kernel does the counting. Nothing is written to the thread, it is sent no signal, and it is not
 * stopped. */
#include <Python.h>

#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __x86_64__
#define INSTRUCTION_LENGTH sizeof(long)
#else
#define INSTRUCTION_LENGTH HW_BREAKPOINT_LEN_4
#endif

static PyObject *arm(PyObject *self, PyObject *arguments)
{
    (void)self;
    int thread;
    unsigned long long address;
    if (!PyArg_ParseTuple(arguments, "iK", &thread, &address))
        return NULL;
    struct perf_event_attr event = {
        .type = PERF_TYPE_BREAKPOINT,
        .size = sizeof event,
        .bp_type = HW_BREAKPOINT_X,
        .bp_addr = address,
        .bp_len = INSTRUCTION_LENGTH,
        .sample_period = 1,
        .disabled = 1,
        .exclude_kernel = 1,
        .exclude_hv = 1,
    };
    int file = (int)syscall(SYS_perf_event_open, &event, thread, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (file < 0)
        return PyErr_SetFromErrno(PyExc_OSError);
    /* Each hit costs the thread a trap, so the counter turns itself off after the first. */
    if (ioctl(file, PERF_EVENT_IOC_REFRESH, 1) != 0) {
        PyErr_SetFromErrno(PyExc_OSError);
        close(file);
        return NULL;
    }
    return PyLong_FromLong(file);
}

static PyMethodDef methods[] = {
    {"arm", arm, METH_VARARGS, "Start a counter; see _counter.pyi."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef module = {
    PyModuleDef_HEAD_INIT,
    .m_name = "mpiqueues._counter",
    .m_doc = "Counting hardware breakpoints.",
    .m_methods = methods,
};

__attribute__((visibility("default"))) PyMODINIT_FUNC PyInit__counter(void)
{
    return PyModule_Create(&module);
}
