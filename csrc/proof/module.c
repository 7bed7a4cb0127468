#include "proof.h"

PyTypeObject *mq_row_type;

static PyMethodDef methods[] = {
    {"encode", mq_encode, METH_VARARGS, NULL},     {"decode", mq_decode, METH_VARARGS, NULL},
    {"column", mq_column, METH_VARARGS, NULL},     {"named", mq_named, METH_VARARGS, NULL},
    {"highest", mq_highest, METH_VARARGS, NULL},   {"moves", mq_moves, METH_VARARGS, NULL},
    {"channels", mq_channels, METH_VARARGS, NULL}, {"unbalanced", mq_unbalanced, METH_VARARGS, NULL},
    {"held", mq_held, METH_VARARGS, NULL},         {"reachable", mq_reachable, METH_VARARGS, NULL},
    {"cycles", mq_cycles, METH_VARARGS, NULL},     {NULL, NULL, 0, NULL},
};

static struct PyModuleDef module = {
    PyModuleDef_HEAD_INIT,
    .m_name = "mpiqueues.proof._integers",
    .m_doc = "Rows of numbers, their join, and the wait-for graph; see _integers.pyi.",
    .m_methods = methods,
};

__attribute__((visibility("default"))) PyMODINIT_FUNC PyInit__integers(void)
{
    if (!mq_row_type)
        mq_row_type = (PyTypeObject *)PyType_FromSpec(&mq_row_spec);
    return mq_row_type ? PyModule_Create(&module) : NULL;
}
