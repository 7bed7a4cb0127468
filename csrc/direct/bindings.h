/* What the files of mpiqueues._direct share. */
#ifndef MPIQUEUES_BINDINGS_H
#define MPIQUEUES_BINDINGS_H

#include <Python.h>

#define MQ_TARGET                                                                                            \
    "mpiqueues.target" /* A process starts with its `struct mq_target`, which the host uses.                 \
                        */
#define MQ_MAX_FRAMES 200

PyObject *mq_text_or_none(const char *text);
PyObject *mq_demangled(const char *name);
/* Takes over both. Returns the list, or null with an exception. */
PyObject *mq_append(PyObject *list, PyObject *item);
/* For PyArg_ParseTuple's "O&". */
int mq_parse_process(PyObject *capsule, void *result);

#endif
