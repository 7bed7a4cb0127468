/* Set one rank's counters beside another's. proof/channels.py says what a channel is, and proof/records.py
 * what an end and a row are. Where a rank's row is of another type than ours, each number stands for itself.
 */
#include "proof.h"

/* In place of a name, for a rank that a record does not mention. */
#define UNNAMED (-(1LL << 62))

enum { LINES_TO_COUNTERS = 8 }; /* How much of a row is fetched ahead. */
enum { REMEMBERED = 251 };      /* Ends, and channels. A prime. */
enum { SENT, RECEIVED };
enum { COUNT, DIGEST, FOR_A_DIRECTION };

/* What is read of an end. Its `slots` are borrowed from it. */
struct end {
    PyObject *object, *slots;
    Py_ssize_t name_count;
};

struct join {
    PyObject *rows, *ends; /* By world rank. */
    struct end known[REMEMBERED];
};

/* What one rank has counted of its dealings with another. */
struct counted {
    PyObject *end;  /* Borrowed. None if the rank was not seen on the communicator. */
    long long name; /* Its name for the other. */
    uint64_t numbers[2][FOR_A_DIRECTION];
};

struct channel {
    PyObject *sender, *receiver;
    long long source, destination, balance;
    unsigned long long digest;
};

/* It is good until the next call. NULL with an exception. */
static const struct end *read_end(struct join *join, PyObject *object)
{
    struct end *end = &join->known[(uintptr_t)object % REMEMBERED];
    if (end->object == object)
        return end;
    PyObject *slots = PyObject_GetAttrString(object, "slots");
    PyObject *count = slots ? PyObject_GetAttrString(object, "name_count") : NULL;
    *end = (struct end){object, slots, count && count != Py_None ? PyLong_AsSsize_t(count) : 0};
    if (count && (!PyDict_Check(slots) || Py_REFCNT(slots) < 2))
        PyErr_SetString(PyExc_TypeError, "an end must keep its slots, in a dict");
    Py_XDECREF(slots);
    Py_XDECREF(count);
    return PyErr_Occurred() ? NULL : end;
}

static long long name_of(const struct end *end, const struct row *row, long long peer)
{
    if (!row)
        return peer;
    for (Py_ssize_t name = 0; peer >= 0 && name < end->name_count && name < row->head.ob_size; name++)
        if (row->numbers[name] == (uint64_t)peer)
            return name;
    return UNNAMED;
}

/* `object` is the rank's end, or NULL for the one that it has in the join. False with an exception. */
static bool count(struct join *join, PyObject *object, PyObject *rank, PyObject *peer,
                  struct counted *counted)
{
    object = object ? object : PyDict_GetItemWithError(join->ends, rank);
    *counted = (struct counted){.end = object ? object : Py_None, .name = UNNAMED};
    const struct end *end = object ? read_end(join, object) : NULL;
    PyObject *row = end ? mq_row_of(join->rows, rank) : NULL;
    if (!row)
        return !PyErr_Occurred();
    counted->name = name_of(end, mq_as_row(row), PyLong_AsLongLong(peer));
    PyObject *name = PyLong_FromLongLong(counted->name);
    PyObject *slots = name ? PyDict_GetItemWithError(end->slots, name) : NULL;
    Py_XDECREF(name);
    for (int index = 0; slots && index < 2 * FOR_A_DIRECTION; index++) {
        PyObject *slot = PyTuple_GetItem(slots, index);
        if (!slot)
            return false;
        uint64_t number = PyLong_AsUnsignedLongLongMask(slot);
        if (number && mq_as_row(row) && !mq_number_at(row, (Py_ssize_t)number, &number))
            return false;
        counted->numbers[index / FOR_A_DIRECTION][index % FOR_A_DIRECTION] = number;
    }
    return !PyErr_Occurred();
}

/* Both ways between a rank, which has this end, and a peer. False with an exception. */
static bool between(struct join *join, PyObject *end, PyObject *rank, PyObject *peer, struct channel ways[2])
{
    struct counted both[2];
    if (!count(join, end, rank, peer, &both[SENT]) || !count(join, NULL, peer, rank, &both[RECEIVED]))
        return false;
    for (int way = SENT; way <= RECEIVED; way++) {
        const struct counted *sender = &both[way], *receiver = &both[!way];
        const uint64_t *out = sender->numbers[SENT], *in = receiver->numbers[RECEIVED];
        ways[way] = (struct channel){
            .sender = sender->end,
            .receiver = receiver->end,
            .source = receiver->name,
            .destination = sender->name,
            .balance = (long long)(out[COUNT] - in[COUNT]),
            .digest = out[DIGEST] - in[DIGEST],
        };
    }
    return true;
}

static bool is_same(const struct channel *one, const struct channel *other)
{
    return one->sender == other->sender && one->receiver == other->receiver && one->source == other->source &&
           one->destination == other->destination && one->balance == other->balance &&
           one->digest == other->digest;
}

/* A channel that has been listed lately, and where. */
struct listed {
    struct channel channel;
    Py_ssize_t place;
};

/* Its place in the list, to which it is added unless it is among the `recent`. */
static PyObject *place_of(const struct channel *channel, PyObject *list, struct listed recent[REMEMBERED])
{
    uintptr_t ends = (uintptr_t)channel->sender + (uintptr_t)channel->receiver;
    uint64_t numbers =
        (uint64_t)channel->source + (uint64_t)channel->destination + (uint64_t)channel->balance;
    struct listed *entry = &recent[(ends + numbers) % REMEMBERED];
    if (!is_same(&entry->channel, channel)) {
        *entry = (struct listed){*channel, PyList_Size(list)};
        if (!mq_append(list, Py_BuildValue("OOLLLK", channel->sender, channel->receiver, channel->source,
                                           channel->destination, channel->balance, channel->digest)))
            return NULL;
    }
    return PyLong_FromSsize_t(entry->place);
}

PyObject *mq_channels(PyObject *self, PyObject *arguments)
{
    (void)self;
    struct join join = {0};
    PyObject *end, *ranks, *peers;
    int is_incoming;
    if (!PyArg_ParseTuple(arguments, "O!O!OO!O!p", &PyList_Type, &join.rows, &PyDict_Type, &join.ends, &end,
                          &PyList_Type, &ranks, &PyList_Type, &peers, &is_incoming))
        return NULL;
    struct listed recent[REMEMBERED] = {0};
    PyObject *channels = PyList_New(0), *places = PyList_New(0);
    bool is_done = channels && places;
    for (Py_ssize_t index = 0; is_done && index < PyList_Size(ranks); index++) {
        mq_prefetch_row(join.rows, ranks, index, LINES_TO_COUNTERS);
        mq_prefetch_row(join.rows, peers, index, LINES_TO_COUNTERS);
        PyObject *peer = PyList_GetItem(peers, index);
        struct channel ways[2];
        is_done = peer && between(&join, end, PyList_GetItem(ranks, index), peer, ways) &&
                  mq_append(places, place_of(&ways[is_incoming ? RECEIVED : SENT], channels, recent));
    }
    PyObject *result = is_done ? PyTuple_Pack(2, channels, places) : NULL;
    Py_XDECREF(channels);
    Py_XDECREF(places);
    return result;
}

static bool add_if_unbalanced(PyObject *found, const struct channel *channel, PyObject *source,
                              PyObject *destination)
{
    return (!channel->balance && !channel->digest) || mq_append(found, PyTuple_Pack(2, source, destination));
}

static bool add_unbalanced_of(struct join *join, PyObject *rank, PyObject *object, PyObject *found)
{
    const struct end *end = read_end(join, object);
    PyObject *row = end ? mq_row_of(join->rows, rank) : NULL;
    PyObject *slots = end ? end->slots : NULL, *name;
    bool is_done = row;
    for (Py_ssize_t position = 0; is_done && PyDict_Next(slots, &position, &name, NULL);) {
        PyObject *peer = PyObject_GetItem(row, name);
        struct channel ways[2];
        is_done = peer && between(join, object, rank, peer, ways) &&
                  add_if_unbalanced(found, &ways[SENT], rank, peer) &&
                  add_if_unbalanced(found, &ways[RECEIVED], peer, rank);
        Py_XDECREF(peer);
    }
    return is_done;
}

PyObject *mq_unbalanced(PyObject *self, PyObject *arguments)
{
    (void)self;
    struct join join = {0};
    if (!PyArg_ParseTuple(arguments, "O!O!", &PyList_Type, &join.rows, &PyDict_Type, &join.ends))
        return NULL;
    PyObject *found = PyList_New(0), *rank, *end;
    bool is_done = found;
    for (Py_ssize_t position = 0; is_done && PyDict_Next(join.ends, &position, &rank, &end);)
        is_done = add_unbalanced_of(&join, rank, end, found);
    return mq_result(found, is_done);
}
