#include "python_objects.h"
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define MAX_ENTRIES 20000 /* Of a dictionary that is searched. */
#define MAX_BASES 32
#define MAX_FIELDS 128
#define NAME_BYTES 128

enum { WORD = 8, TYPE = 8, SIZE = 16 }; /* In every object, and in those of variable size. */
enum {
    TYPE_NAME = 24,
    TYPE_BASIC_SIZE = 32,
    TYPE_BUFFER = 160,
    TYPE_FLAGS = 168,
    TYPE_MEMBERS = 240,
    TYPE_BASE = 256,
    TYPE_DICT = 264,
    TYPE_SETTER = 280,
    TYPE_DICT_OFFSET = 288,
    TYPE_ORDER = 344,
};
#define INLINE_VALUES (UINT64_C(1) << 2)
#define MANAGED_DICT (UINT64_C(1) << 4)
#define WRITTEN_IN_PYTHON (UINT64_C(1) << 9)
#define INTEGER (UINT64_C(1) << 24)
#define LIST (UINT64_C(1) << 25)
#define TUPLE (UINT64_C(1) << 26)
#define STRING (UINT64_C(1) << 28)
#define CLASS (UINT64_C(1) << 31)

uint64_t mq_python_word(const struct mq_python *python, uint64_t address)
{
    uint64_t word = 0;
    return address >= MQ_PAGE && mq_process_read(python->process, address, sizeof word, &word) ? word : 0;
}

static uint64_t type_of(const struct mq_python *python, uint64_t object)
{
    return mq_python_word(python, object + TYPE);
}

uint64_t mq_python_flags(const struct mq_python *python, uint64_t object)
{
    uint64_t type = type_of(python, object);
    bool is_type = mq_python_word(python, type_of(python, type) + TYPE_FLAGS) & CLASS;
    return is_type ? mq_python_word(python, type + TYPE_FLAGS) : 0;
}

bool mq_python_open(const struct mq_process *process, struct mq_python *python)
{
    uint64_t type, tuple, version;
    *python = (struct mq_python){.process = process, .minor = 10};
    if (!mq_process_find(process, "PyType_Type", &type) || !mq_process_find(process, "PyTuple_Type", &tuple))
        return false;
    if (mq_process_find(process, "Py_Version", &version))
        python->minor = (int)(mq_python_word(python, version) >> 16 & 0xff);
    python->tuple_items = mq_python_word(python, tuple + TYPE_BASIC_SIZE);
    return python->minor >= 10 && python->minor <= 14 &&
           type_of(python, type) == type; /* Not if free-threaded. */
}

void mq_python_type_name(const struct mq_python *python, uint64_t object, char *name, size_t room)
{
    mq_process_read_text(python->process, mq_python_word(python, type_of(python, object) + TYPE_NAME), name,
                         room);
}

bool mq_python_is(const struct mq_python *python, uint64_t object, const char *type_name)
{
    char name[NAME_BYTES];
    mq_python_type_name(python, object, name, sizeof name);
    return strcmp(name, type_name) == 0;
}

static size_t encode(uint32_t code, char *text)
{
    size_t more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    text[0] = (char)(more ? (0xff80U >> more) | code >> 6 * more : code);
    for (size_t i = 1; i <= more; i++)
        text[i] = (char)(0x80 | (code >> 6 * (more - i) & 0x3f));
    return more + 1;
}

static bool read_string(const struct mq_python *python, uint64_t string, struct mq_value *value)
{
    uint64_t head[5];
    unsigned char data[4 * MQ_LONGEST_STRING];
    if (!mq_process_read(python->process, string, sizeof head, head))
        return false;
    size_t width = head[4] >> 2 & 7, count = head[2] < MQ_LONGEST_STRING ? head[2] : MQ_LONGEST_STRING;
    bool is_compact = head[4] >> 5 & 1, is_ascii = head[4] >> 6 & 1;
    uint64_t start = string + (is_ascii && is_compact ? (python->minor < 12 ? 48 : 40)
                               : python->minor < 12   ? 72
                                                      : 56);
    if (!width || width > 4 ||
        !mq_process_read(python->process, is_compact ? start : mq_python_word(python, start), count * width,
                         data))
        return false;
    size_t used = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t code = 0;
        memcpy(&code, data + i * width, width);
        used += encode(code & 0x1fffff, value->text + used);
    }
    value->text[used] = 0;
    value->kind = MQ_STRING;
    value->length = (int64_t)head[2];
    return true;
}

static bool read_integer(const struct mq_python *python, uint64_t object, int64_t *number)
{
    uint64_t size = mq_python_word(python, object + SIZE),
             digits = mq_python_word(python, object + SIZE + WORD);
    bool is_negative = python->minor < 12 ? (int64_t)size < 0 : (size & 3) == 2;
    uint64_t count = python->minor >= 12 ? size >> 3 : is_negative ? -size : size;
    uint64_t top = count == 3 ? (uint32_t)mq_python_word(python, object + SIZE + 2 * (uint64_t)WORD) : 0;
    uint64_t magnitude = count ? (digits & 0x3fffffff) | (count > 1 ? digits >> 32 << 30 : 0) | top << 60 : 0;
    *number = (int64_t)(is_negative ? -magnitude : magnitude);
    return count <= 3 && top < 8;
}

static bool is_key(const struct mq_python *python, uint64_t key, const struct mq_step *step)
{
    struct mq_value text;
    int64_t number;
    if (step->kind == MQ_ELEMENT)
        return mq_python_flags(python, key) & INTEGER && read_integer(python, key, &number) &&
               number == step->index;
    return mq_python_word(python, key + SIZE) <= strlen(step->name) && read_string(python, key, &text) &&
           strcmp(text.text, step->name) == 0 && mq_python_flags(python, key) & STRING;
}

/* A dictionary, or the attributes of an instance. Instances share their keys, and keep their values apart. */
struct table {
    uint64_t entries, count, stride; /* `entries` is the first entry's key. */
    uint64_t values;
};

static struct table table_of(const struct mq_python *python, uint64_t keys, uint64_t values)
{
    uint64_t shape = mq_python_word(python, keys + WORD);
    struct table table = {.stride = 3 * (uint64_t)WORD,
                          .values = values && python->minor >= 13 ? values + WORD : values};
    if (python->minor <= 10) {
        table.entries = keys + 40 + shape * (shape <= 0xff ? 1 : shape <= 0xffff ? 2 : 4) + WORD;
        table.count = mq_python_word(python, keys + 32);
    } else {
        bool has_hashes = !(shape >> 16 & 0xff);
        table.entries = keys + 32 + (UINT64_C(1) << (shape >> 8 & 0x3f)) + (has_hashes ? WORD : 0);
        table.count = mq_python_word(python, keys + 24);
        table.stride -= has_hashes ? 0 : WORD;
    }
    table.count = table.count < MAX_ENTRIES ? table.count : MAX_ENTRIES;
    return table;
}

static struct table table_of_dict(const struct mq_python *python, uint64_t dict)
{
    if (!(mq_python_flags(python, dict) & MQ_PY_DICT))
        return (struct table){0};
    return table_of(python, mq_python_word(python, dict + 32), mq_python_word(python, dict + 40));
}

static uint64_t value_at(const struct mq_python *python, struct table table, uint64_t index)
{
    return mq_python_word(python, table.values ? table.values + index * WORD
                                               : table.entries + index * table.stride + WORD);
}

static uint64_t search(const struct mq_python *python, struct table table, const struct mq_step *step)
{
    for (uint64_t i = 0; i < table.count; i++) {
        uint64_t key = mq_python_word(python, table.entries + i * table.stride);
        if (key && is_key(python, key, step))
            return value_at(python, table, i);
    }
    return 0;
}

uint64_t mq_python_item(const struct mq_python *python, uint64_t dict, const char *key)
{
    return search(python, table_of_dict(python, dict), &(struct mq_step){MQ_KEY, key, 0});
}

static struct table attributes_of(const struct mq_python *python, uint64_t object)
{
    uint64_t type = type_of(python, object), flags = mq_python_flags(python, object), values = 0;
    int64_t offset = (int64_t)mq_python_word(python, type + TYPE_DICT_OFFSET);
    if (python->minor <= 10 || !(flags & MANAGED_DICT))
        return table_of_dict(python, offset > 0 ? mq_python_word(python, object + (uint64_t)offset) : 0);
    uint64_t dict = mq_python_word(python, object - 3 * (uint64_t)WORD);
    if (python->minor == 11)
        values = mq_python_word(python, object - 4 * (uint64_t)WORD);
    else if (python->minor == 12)
        values = dict & 1 ? dict + 1 : 0;
    else if (!dict && flags & INLINE_VALUES)
        values = object + mq_python_word(python, type + TYPE_BASIC_SIZE);
    /* A class keeps the shared keys after its buffer methods, its name, its slots and its qualified name. */
    uint64_t keys = mq_python_word(python, mq_python_word(python, type + TYPE_BUFFER) + 5 * (uint64_t)WORD);
    return values ? table_of(python, keys, values) : table_of_dict(python, dict);
}

/* `is_object` says whether it holds an object, and not a number of C's. */
static uint64_t find_field(const struct mq_python *python, uint64_t object, const char *name, bool *is_object)
{
    enum { OBJECT = 6, OBJECT_OR_ERROR = 16 };
    uint64_t type = type_of(python, object), field[5]; /* PyMemberDef */
    char own[NAME_BYTES];
    for (int depth = 0; type && depth < MAX_BASES; depth++, type = mq_python_word(python, type + TYPE_BASE)) {
        uint64_t fields = mq_python_word(python, type + TYPE_MEMBERS);
        for (size_t i = 0; fields && i < MAX_FIELDS; i++) {
            if (!mq_process_read(python->process, fields + i * sizeof field, sizeof field, field) ||
                !field[0])
                break;
            mq_process_read_text(python->process, field[0], own, sizeof own);
            *is_object = (uint32_t)field[1] == OBJECT || (uint32_t)field[1] == OBJECT_OR_ERROR;
            if (strcmp(own, name) == 0)
                return object + field[2];
        }
    }
    return 0;
}

uint64_t mq_python_field(const struct mq_python *python, uint64_t object, const char *name)
{
    bool is_object;
    return find_field(python, object, name, &is_object);
}

/* From the first of the object's classes that has it and all of these flags. */
static uint64_t class_attribute(const struct mq_python *python, uint64_t object, const char *name,
                                uint64_t flags)
{
    uint64_t order = mq_python_word(python, type_of(python, object) + TYPE_ORDER), found = 0, type;
    for (int i = 0; !found && i < MAX_BASES && (type = mq_python_element(python, order, i)); i++)
        if ((mq_python_word(python, type + TYPE_FLAGS) & flags) == flags)
            found = mq_python_item(python, mq_python_word(python, type + TYPE_DICT), name);
    return found;
}

uint64_t mq_python_attribute(const struct mq_python *python, uint64_t object, const char *name)
{
    bool is_object = false;
    uint64_t field = find_field(python, object, name, &is_object);
    if (field)
        return is_object ? mq_python_word(python, field) : 0;
    uint64_t shared = class_attribute(python, object, name, 0);
    /* A property comes before the instance's own. An object of variable size keeps those where they are not
     * read. */
    bool is_hidden = (int64_t)mq_python_word(python, type_of(python, object) + TYPE_DICT_OFFSET) < 0 &&
                     (python->minor <= 10 || !(mq_python_flags(python, object) & MANAGED_DICT));
    if (is_hidden || (shared && mq_python_word(python, type_of(python, shared) + TYPE_SETTER)))
        return 0;
    uint64_t own = search(python, attributes_of(python, object), &(struct mq_step){MQ_KEY, name, 0});
    return own ? own : shared;
}

uint64_t mq_python_element(const struct mq_python *python, uint64_t sequence, int64_t index)
{
    uint64_t flags = mq_python_flags(python, sequence), size = mq_python_word(python, sequence + SIZE);
    uint64_t place = (uint64_t)index + (index < 0 ? size : 0);
    if (!(flags & (LIST | TUPLE)) || place >= size)
        return 0;
    uint64_t items =
        flags & LIST ? mq_python_word(python, sequence + SIZE + WORD) : sequence + python->tuple_items;
    return mq_python_word(python, items + place * WORD);
}

/* Floats, NumPy's scalars and the like keep a number of C's straight after their head. */
static bool describe_plain(const char *type, uint64_t bits, struct mq_value *value)
{
    union {
        uint64_t bits;
        float narrow;
        double wide;
    } real = {bits};
    if (strcmp(type, "float") == 0 || strcmp(type, "numpy.float64") == 0)
        mq_set_real(value, real.wide, 15);
    else if (strcmp(type, "numpy.float32") == 0)
        mq_set_real(value, real.narrow, 7);
    else if (strcmp(type, "numpy.int64") == 0)
        mq_set_value(value, MQ_SCALAR, "%" PRId64, (int64_t)bits);
    else if (strcmp(type, "numpy.int32") == 0)
        mq_set_value(value, MQ_SCALAR, "%" PRId32, (int32_t)bits);
    else if (strcmp(type, "numpy.bool_") == 0 || strcmp(type, "numpy.bool") == 0)
        mq_set_value(value, MQ_SCALAR, bits & 0xff ? "True" : "False");
    else if (strcmp(type, "NoneType") == 0)
        mq_set_value(value, MQ_SCALAR, "None");
    else
        return false;
    return true;
}

static void describe_instance(const struct mq_python *python, uint64_t object, const char *type,
                              struct mq_value *value)
{
    struct table table = attributes_of(python, object);
    struct mq_value name;
    mq_set_value(value, MQ_RECORD, "%s", "");
    for (uint64_t i = 0; i < table.count && i < MAX_FIELDS; i++)
        if (value_at(python, table, i) &&
            read_string(python, mq_python_word(python, table.entries + i * table.stride), &name))
            mq_add_member(value, name.text);
    if (!value->text[0])
        mq_set_value(value, MQ_UNREADABLE,
                     "is of the type %s, which only the program could print; try len() or an attribute",
                     type);
}

void mq_python_describe(const struct mq_python *python, uint64_t object, struct mq_value *value)
{
    char type[NAME_BYTES];
    int64_t number;
    uint64_t flags = mq_python_flags(python, object), size = mq_python_word(python, object + SIZE);
    mq_python_type_name(python, object, type, sizeof type);
    if (flags & INTEGER && read_integer(python, object, &number)) {
        if (strcmp(type, "bool") == 0)
            mq_set_value(value, MQ_SCALAR, number ? "True" : "False");
        else
            mq_set_value(value, MQ_SCALAR, "%" PRId64, number);
    } else if (flags & (LIST | TUPLE)) {
        mq_set_value(value, MQ_SEQUENCE, "%s", "");
        value->first = 0;
        value->length = (int64_t)size;
    } else if (!flags) {
        mq_unreadable(value, "is in memory that cannot be read");
    } else if (!(flags & STRING && read_string(python, object, value)) &&
               !describe_plain(type, size, value)) {
        describe_instance(python, object, type, value);
    }
}

static void take_length(const struct mq_python *python, uint64_t object, struct mq_value *value)
{
    uint64_t flags = mq_python_flags(python, object);
    if (flags & (LIST | TUPLE | STRING | MQ_PY_DICT))
        mq_set_value(value, MQ_SCALAR, "%" PRIu64, mq_python_word(python, object + SIZE));
    else if (mq_python_is(python, object, "set") || mq_python_is(python, object, "frozenset"))
        mq_set_value(value, MQ_SCALAR, "%" PRIu64, mq_python_word(python, object + 24));
    else if (mq_python_is(python, object, "numpy.ndarray") && (uint32_t)mq_python_word(python, object + 24))
        mq_set_value(value, MQ_SCALAR, "%" PRIu64,
                     mq_python_word(python, mq_python_word(python, object + 32)));
    else
        mq_unreadable(value, "has no length that can be read without calling the program");
}

void mq_python_follow(const struct mq_python *python, uint64_t object, const struct mq_path *path,
                      struct mq_value *value)
{
    for (const struct mq_step *step = path->steps; object && step < path->steps + path->count; step++) {
        const char *method = step->kind == MQ_LENGTH ? "__len__" : "__getitem__";
        if (step->kind != MQ_MEMBER && class_attribute(python, object, method, WRITTEN_IN_PYTHON)) {
            object = 0;
            break;
        }
        if (step->kind == MQ_LENGTH) {
            take_length(python, object, value);
            return;
        }
        if (step->kind == MQ_MEMBER)
            object = mq_python_attribute(python, object, step->name);
        else if (mq_python_flags(python, object) & MQ_PY_DICT)
            object = search(python, table_of_dict(python, object), step);
        else
            object = step->kind == MQ_ELEMENT ? mq_python_element(python, object, step->index) : 0;
    }
    if (object)
        mq_python_describe(python, object, value);
    else
        mq_unreadable(value, "is not there, or cannot be read without calling the program");
}
