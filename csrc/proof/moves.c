/* How the numbers of two fingerprints differ. proof/folding/fingerprints.py lays them out. */
#include "proof.h"

enum { MARKS = 4, MOVES_OF_A_THREAD = 4 };
enum { ID, CPU, TURNS, LOCK, FOR_A_THREAD };

/* The marks of a rank that was not sent are any values, not hashes. Negative with an exception. */
static int mark_differs(PyObject *old, PyObject *new, Py_ssize_t index)
{
    uint64_t then, now;
    if (mq_as_row(old) && mq_as_row(new))
        return mq_number_at(old, index, &then) && mq_number_at(new, index, &now) ? then != now : -1;
    PyObject *first = PySequence_GetItem(old, index), *second = first ? PySequence_GetItem(new, index) : NULL;
    int differs = second ? PyObject_RichCompareBool(first, second, Py_NE) : -1;
    Py_XDECREF(first);
    Py_XDECREF(second);
    return differs;
}

static bool read_thread(PyObject *numbers, Py_ssize_t place, uint64_t thread[FOR_A_THREAD])
{
    for (int field = 0; field < FOR_A_THREAD; field++)
        if (!mq_number_at(numbers, MARKS + place * FOR_A_THREAD + field, &thread[field]))
            return false;
    return true;
}

static Py_ssize_t thread_count(PyObject *numbers)
{
    return (PySequence_Size(numbers) - MARKS) / FOR_A_THREAD;
}

/* The place of the thread with an id, which is most likely the `usual` one; or -1. */
static Py_ssize_t find_thread(PyObject *numbers, uint64_t id, Py_ssize_t usual, uint64_t thread[FOR_A_THREAD])
{
    Py_ssize_t count = thread_count(numbers);
    if (usual < count && read_thread(numbers, usual, thread) && thread[ID] == id)
        return usual;
    for (Py_ssize_t place = 0; place < count && !PyErr_Occurred() && read_thread(numbers, place, thread);
         place++)
        if (thread[ID] == id)
            return place;
    return -1;
}

static PyObject *moves_of_rank(PyObject *old, PyObject *new, long long enough, double busy)
{
    Py_ssize_t count = thread_count(new), at = 0;
    PyObject *moves = count < 0 ? NULL : PyTuple_New(MARKS + count * MOVES_OF_A_THREAD);
    if (!moves)
        return PyErr_Occurred() ? NULL : PyErr_Format(PyExc_ValueError, "a fingerprint lacks its marks");
    for (; at < MARKS; at++) {
        int differs = mark_differs(old, new, at);
        if (differs < 0)
            return mq_result(moves, false);
        PyTuple_SetItem(moves, at, PyBool_FromLong(differs));
    }
    for (Py_ssize_t place = 0; place < count; place++) {
        uint64_t then[FOR_A_THREAD] = {0}, now[FOR_A_THREAD];
        if (!read_thread(new, place, now))
            return mq_result(moves, false);
        Py_ssize_t earlier = find_thread(old, now[ID], place, then);
        bool is_old = earlier >= 0;
        if (!is_old && PyErr_Occurred())
            return mq_result(moves, false);
        int64_t cpu = (int64_t)(now[CPU] - then[CPU]);
        bool is_undisturbed = !cpu && now[TURNS] == then[TURNS] && now[LOCK] == then[LOCK];
        PyObject *index = PyLong_FromSsize_t(earlier);
        if (!index)
            return mq_result(moves, false);
        PyTuple_SetItem(moves, at++, index);
        PyTuple_SetItem(moves, at++, PyBool_FromLong(is_old && cpu >= enough));
        PyTuple_SetItem(moves, at++, PyBool_FromLong(is_old && is_undisturbed));
        PyTuple_SetItem(moves, at++, PyBool_FromLong(is_old && (double)cpu > busy));
    }
    return moves;
}

/* Its place among the keys of a dict, to which it is added if it is new. */
static PyObject *place_of(PyObject *moves, PyObject *distinct)
{
    PyObject *place = PyDict_GetItem(distinct, moves);
    if (place) {
        Py_INCREF(place);
        return place;
    }
    place = PyLong_FromSsize_t(PyDict_Size(distinct));
    return mq_result(place, place && PyDict_SetItem(distinct, moves, place) == 0);
}

PyObject *mq_moves(PyObject *self, PyObject *arguments)
{
    (void)self;
    PyObject *olds, *news;
    long long enough;
    double busy;
    if (!PyArg_ParseTuple(arguments, "O!O!Ld", &PyList_Type, &olds, &PyList_Type, &news, &enough, &busy))
        return NULL;
    PyObject *places = PyList_New(0), *distinct = PyDict_New();
    bool is_done = places && distinct;
    for (Py_ssize_t index = 0; is_done && index < PyList_Size(news); index++) {
        PyObject *old = PyList_GetItem(olds, index);
        PyObject *moves = old ? moves_of_rank(old, PyList_GetItem(news, index), enough, busy) : NULL;
        is_done = moves && mq_append(places, place_of(moves, distinct));
        Py_XDECREF(moves);
    }
    PyObject *result = is_done ? Py_BuildValue("NO", PyDict_Keys(distinct), places) : NULL;
    Py_XDECREF(distinct);
    Py_XDECREF(places);
    return result;
}
