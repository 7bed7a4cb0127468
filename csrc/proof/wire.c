/* Rows of numbers as text. It is about as short as base64 of zlib, and several times faster to read.
 *
 * A number is its difference from a base, with the sign in the lowest bit. Below that go the bits that choose
 * the base. Each character has five bits of it all, lowest first, and a sixth that says whether more follow.
 */
#include "proof.h"

enum { FIRST_CHARACTER = '0', DIGIT_BITS = 5, MORE_FOLLOWS = 1 << DIGIT_BITS, DIGIT_MASK = MORE_FOLLOWS - 1 };
enum { BASE_BITS = 3, BASE_COUNT = 1 << BASE_BITS, FIRST_BITS = DIGIT_BITS - BASE_BITS };
enum { NUMBER_BITS = 64, MOST_DIGITS = (NUMBER_BITS + BASE_BITS) / DIGIT_BITS + 1 };

/* A base is zero, the number in the same place of the row above, or one of those just before in its own row.
 */
static uint64_t base(int choice, const struct row *above, const struct row *row, Py_ssize_t index)
{
    if (choice == 1)
        return above && index < above->head.ob_size ? above->numbers[index] : 0;
    return choice && index >= choice - 1 ? row->numbers[index - choice + 1] : 0;
}

static char *write_number(char *end, const struct row *above, const struct row *row, Py_ssize_t index)
{
    uint64_t least = UINT64_MAX;
    int best = 0;
    for (int choice = 0; choice < BASE_COUNT; choice++) {
        uint64_t step = row->numbers[index] - base(choice, above, row, index);
        uint64_t code = (step << 1) ^ -(step >> (NUMBER_BITS - 1));
        if (code < least) {
            least = code;
            best = choice;
        }
    }
    uint64_t digit = (least << BASE_BITS | (uint64_t)best) & DIGIT_MASK;
    for (least >>= FIRST_BITS; least; least >>= DIGIT_BITS) {
        *end++ = (char)(FIRST_CHARACTER + (digit | MORE_FOLLOWS));
        digit = least & DIGIT_MASK;
    }
    *end++ = (char)(FIRST_CHARACTER + digit);
    return end;
}

static struct row *row_from(PyObject *numbers)
{
    Py_ssize_t length = PySequence_Size(numbers);
    struct row *row = length < 0 ? NULL : (struct row *)PyType_GenericAlloc(mq_row_type, length);
    for (Py_ssize_t index = 0; row && index < length; index++)
        if (!mq_number_at(numbers, index, &row->numbers[index]))
            Py_CLEAR(row);
    return row;
}

static PyObject *text_of(const struct row *above, const struct row *row)
{
    char *text = calloc((size_t)row->head.ob_size + 1, MOST_DIGITS), *end = text;
    if (!text)
        return PyErr_NoMemory();
    for (Py_ssize_t index = 0; index < row->head.ob_size; index++)
        end = write_number(end, above, row, index);
    PyObject *result = PyBytes_FromStringAndSize(text, end - text);
    free(text);
    return result;
}

PyObject *mq_encode(PyObject *self, PyObject *arguments)
{
    (void)self;
    PyObject *rows;
    if (!PyArg_ParseTuple(arguments, "O!", &PyList_Type, &rows))
        return NULL;
    PyObject *texts = PyList_New(0);
    struct row *above = NULL;
    bool is_done = texts;
    for (Py_ssize_t index = 0; is_done && index < PyList_Size(rows); index++) {
        struct row *row = row_from(PyList_GetItem(rows, index));
        is_done = row && mq_append(texts, text_of(above, row));
        Py_XDECREF((PyObject *)above);
        above = row;
    }
    Py_XDECREF((PyObject *)above);
    return mq_result(texts, is_done);
}

static PyObject *misfit(void)
{
    PyErr_SetString(PyExc_ValueError, "its numbers do not fit its patterns");
    return NULL;
}

/* Returns where the next number starts, or NULL if there is none to be read here. */
static const char *read_number(const char *at, const char *end, const struct row *above, struct row *row,
                               Py_ssize_t index)
{
    if (at == end)
        return NULL;
    unsigned digit = (unsigned char)*at++ - FIRST_CHARACTER;
    int choice = (int)(digit % BASE_COUNT);
    uint64_t code = (digit & DIGIT_MASK) >> BASE_BITS;
    for (int shift = FIRST_BITS; digit & MORE_FOLLOWS; shift += DIGIT_BITS) {
        if (at == end || shift >= NUMBER_BITS)
            return NULL;
        digit = (unsigned char)*at++ - FIRST_CHARACTER;
        code |= (uint64_t)(digit & DIGIT_MASK) << shift;
    }
    row->numbers[index] = base(choice, above, row, index) + ((code >> 1) ^ -(code & 1));
    return at;
}

static PyObject *read_row(const char **next, const char *end, const struct row *above, Py_ssize_t length)
{
    const char *at = *next;
    if (length < 0 || length > end - at)
        return misfit();
    PyObject *row = PyType_GenericAlloc(mq_row_type, length);
    for (Py_ssize_t index = 0; row && at && index < length; index++)
        at = read_number(at, end, above, (struct row *)row, index);
    *next = at;
    return mq_result(row, at || misfit());
}

static PyObject *column_of(const struct row *row)
{
    PyObject *column = PyList_New(row->head.ob_size);
    for (Py_ssize_t index = 0; column && index < row->head.ob_size; index++) {
        int64_t number = (int64_t)row->numbers[index];
        PyObject *item = number == INT64_MIN ? Py_BuildValue("") : PyLong_FromLongLong(number);
        column = mq_result(column, item && PyList_SetItem(column, index, item) == 0);
    }
    return column;
}

PyObject *mq_column(PyObject *self, PyObject *arguments)
{
    (void)self;
    PyObject *row;
    return PyArg_ParseTuple(arguments, "O!", mq_row_type, &row) ? column_of((const struct row *)row) : NULL;
}

PyObject *mq_decode(PyObject *self, PyObject *arguments)
{
    (void)self;
    const char *text;
    Py_ssize_t size;
    PyObject *lengths;
    if (!PyArg_ParseTuple(arguments, "y#O!", &text, &size, &PyList_Type, &lengths))
        return NULL;
    const char *end = text + size;
    PyObject *rows = PyList_New(0), *row = NULL;
    bool is_done = rows;
    for (Py_ssize_t index = 0; is_done && index < PyList_Size(lengths); index++) {
        row = read_row(&text, end, (struct row *)row, PyLong_AsSsize_t(PyList_GetItem(lengths, index)));
        is_done = mq_append(rows, row);
    }
    return mq_result(rows, is_done && (text == end || misfit()));
}
