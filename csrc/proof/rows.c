/* Rows of numbers, and what a name means in each. */
#include "proof.h"

static Py_ssize_t row_length(PyObject *row)
{
    return Py_SIZE(row);
}

bool mq_number_at(PyObject *sequence, Py_ssize_t index, uint64_t *number)
{
    const struct row *row = mq_as_row(sequence);
    if (row && (index < 0 || index >= row->head.ob_size)) {
        PyErr_SetString(PyExc_IndexError, "a row has no such place");
        return false;
    }
    if (row) {
        *number = row->numbers[index];
        return true;
    }
    PyObject *item = PySequence_GetItem(sequence, index);
    *number = item ? PyLong_AsUnsignedLongLongMask(item) : 0;
    Py_XDECREF(item);
    return !PyErr_Occurred();
}

static PyObject *row_item(PyObject *row, Py_ssize_t index)
{
    uint64_t number;
    return mq_number_at(row, index, &number) ? PyLong_FromUnsignedLongLong(number) : NULL;
}

static PyType_Slot row_slots[] = {{Py_sq_length, row_length}, {Py_sq_item, row_item}, {0, NULL}};

PyType_Spec mq_row_spec = {
    .name = "mpiqueues.proof._integers.Row",
    .basicsize = sizeof(struct row),
    .itemsize = sizeof(uint64_t),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = row_slots,
};

PyObject *mq_row_of(PyObject *rows, PyObject *rank)
{
    Py_ssize_t index = rank ? PyLong_AsSsize_t(rank) : -1;
    return index == -1 && PyErr_Occurred() ? NULL : PyList_GetItem(rows, index);
}

void mq_prefetch_row(PyObject *rows, PyObject *ranks, Py_ssize_t index, int line_count)
{
    enum { AHEAD = 8, CACHE_LINE = 64 };
    PyObject *rank = index + AHEAD < PyList_Size(ranks) ? PyList_GetItem(ranks, index + AHEAD) : NULL;
    int overflow;
    long place = rank && PyLong_CheckExact(rank) ? PyLong_AsLongAndOverflow(rank, &overflow) : -1;
    if (place < 0 || place >= PyList_Size(rows))
        return;
    uintptr_t start = (uintptr_t)PyList_GetItem(rows, place);
    for (int line = 0; line < line_count; line++)
        __builtin_prefetch((const void *)(start + (uintptr_t)line * CACHE_LINE));
}

PyObject *mq_named(PyObject *self, PyObject *arguments)
{
    (void)self;
    PyObject *rows, *everyone, *ranks;
    Py_ssize_t name;
    if (!PyArg_ParseTuple(arguments, "O!O!O!n", &PyList_Type, &rows, &PyList_Type, &everyone, &PyList_Type,
                          &ranks, &name))
        return NULL;
    PyObject *peers = PyList_New(0);
    bool is_done = peers;
    for (Py_ssize_t index = 0; is_done && index < PyList_Size(ranks); index++) {
        mq_prefetch_row(rows, ranks, index, 2);
        PyObject *row = mq_row_of(rows, PyList_GetItem(ranks, index));
        uint64_t peer;
        is_done = row && mq_number_at(row, name, &peer);
        if (is_done && peer < (uint64_t)PyList_Size(everyone))
            is_done = PyList_Append(peers, PyList_GetItem(everyone, (Py_ssize_t)peer)) == 0;
        else if (is_done)
            is_done = mq_append(peers, PyLong_FromUnsignedLongLong(peer));
    }
    return mq_result(peers, is_done);
}

PyObject *mq_highest(PyObject *self, PyObject *arguments)
{
    (void)self;
    PyObject *rows, *counts;
    if (!PyArg_ParseTuple(arguments, "O!O!", &PyList_Type, &rows, &PyList_Type, &counts))
        return NULL;
    uint64_t highest = 0, count, number;
    for (Py_ssize_t index = 0; index < PyList_Size(rows); index++) {
        if (!mq_number_at(counts, index, &count))
            return NULL;
        for (Py_ssize_t place = 0; (uint64_t)place < count; place++) {
            if (!mq_number_at(PyList_GetItem(rows, index), place, &number))
                return NULL;
            highest = number > highest ? number : highest;
        }
    }
    return PyLong_FromUnsignedLongLong(highest);
}
