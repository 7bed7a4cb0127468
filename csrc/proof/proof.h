/* mpiqueues.proof._integers: the work that a diagnosis does for each rank. It is arithmetic alone, and holds
 * no rule of the proof. _integers.pyi says what each function takes and gives. */
#ifndef MQ_PROOF_H
#define MQ_PROOF_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdbool.h>
#include <stdint.h>

/* A rank's numbers. It takes a quarter of the memory of a tuple of them. */
struct row {
    PyVarObject head;
    uint64_t numbers[];
};

extern PyTypeObject *mq_row_type;
extern PyType_Spec mq_row_spec;

/* NULL if it is of another type. */
static inline const struct row *mq_as_row(PyObject *object)
{
    return Py_TYPE(object) == mq_row_type ? (const struct row *)object : NULL;
}

/* An item of a row or of any other sequence, modulo 2^64. False with an exception. */
bool mq_number_at(PyObject *sequence, Py_ssize_t index, uint64_t *number);

/* Of a list of rows by world rank. Borrowed; NULL with an exception. */
PyObject *mq_row_of(PyObject *rows, PyObject *rank);

/* Ranks that are alike lie scattered over far more memory than the caches hold. For a loop that is at an
 * index of `ranks`, this starts to fetch the first lines of a row that it will come to soon. */
void mq_prefetch_row(PyObject *rows, PyObject *ranks, Py_ssize_t index, int line_count);

/* Takes over the reference to the item, which may be NULL after a failure. False with an exception. */
static inline bool mq_append(PyObject *list, PyObject *item)
{
    bool is_done = item && PyList_Append(list, item) == 0;
    Py_XDECREF(item);
    return is_done;
}

/* A function's result, or NULL in its place if it has failed. */
static inline PyObject *mq_result(PyObject *result, bool is_done)
{
    if (!is_done)
        Py_CLEAR(result);
    return result;
}

PyObject *mq_encode(PyObject *self, PyObject *arguments);
PyObject *mq_decode(PyObject *self, PyObject *arguments);
PyObject *mq_column(PyObject *self, PyObject *arguments);
PyObject *mq_named(PyObject *self, PyObject *arguments);
PyObject *mq_highest(PyObject *self, PyObject *arguments);
PyObject *mq_moves(PyObject *self, PyObject *arguments);
PyObject *mq_channels(PyObject *self, PyObject *arguments);
PyObject *mq_unbalanced(PyObject *self, PyObject *arguments);
PyObject *mq_held(PyObject *self, PyObject *arguments);
PyObject *mq_reachable(PyObject *self, PyObject *arguments);
PyObject *mq_cycles(PyObject *self, PyObject *arguments);

#endif
