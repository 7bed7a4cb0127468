/* mpiqueues._layouts: the structures of one file. Unlike mpiqueues._direct, it serves on any processor. */
#include <Python.h>

#include "../host/target.h"
#include "types.h"

static bool add_layout(PyObject *layouts, struct mq_image *image, const char *name)
{
    static char text[MQ_MAX_TRANSFER];
    size_t length = mq_image_layout(image, name, text, sizeof text);
    if (!length)
        return true;
    PyObject *layout = PyUnicode_DecodeLatin1(text, (Py_ssize_t)length, NULL);
    bool added = layout && PyDict_SetItemString(layouts, name, layout) == 0;
    Py_XDECREF(layout);
    return added;
}

static PyObject *read_layouts(PyObject *self, PyObject *arguments)
{
    (void)self;
    int file;
    if (!PyArg_ParseTuple(arguments, "i", &file))
        return NULL;
    struct mq_image *image = mq_image_open(file, "");
    PyObject *layouts = PyDict_New();
    if (!image)
        return layouts;
    mq_image_load_types(image);
    for (size_t i = 0; layouts && i < image->types.capacity; i++) {
        const char *name = image->types.slots[i].text;
        if (name && !add_layout(layouts, image, name))
            Py_CLEAR(layouts);
    }
    mq_image_close(image);
    return layouts;
}

static PyMethodDef methods[] = {
    {"read", read_layouts, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef module = {
    PyModuleDef_HEAD_INIT,
    .m_name = "mpiqueues._layouts",
    .m_doc = "Structure layouts from DWARF.",
    .m_methods = methods,
};

__attribute__((visibility("default"))) PyMODINIT_FUNC PyInit__layouts(void)
{
    return PyModule_Create(&module);
}
