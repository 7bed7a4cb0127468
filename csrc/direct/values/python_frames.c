#include "python_frames.h"
#include "../../tracker/line_tables.h"
#include "../expression.h"
#include <string.h>

#define MAX_THREADS 1024
#define MAX_LOCALS 200
#define MAX_LINE_TABLE 65536
/* How far the runtime, an interpreter and a thread's state are searched, where offsets differ by release. */
enum { WORD = 8, RUNTIME_WORDS = 160, INTERPRETER_WORDS = 1200, THREAD_WORDS = 36 };
enum { NEXT_THREAD = 8, THREADS_INTERPRETER = 16, LOCAL_NAMES = 96 };

/* Where things are in a frame, and how a thread's state leads to its innermost one. */
struct layout {
    uint64_t code, previous, globals, locals, current;
    int through; /* Where it is in the record that `current` points to; -1 if that is the frame itself. */
};

static struct layout layout_of(const struct mq_python *python)
{
    uint64_t type;
    if (python->minor >= 13)
        return (struct layout){0, 8, 24, python->minor == 13 ? 72 : 80, 72, -1};
    if (python->minor >= 11)
        return python->minor == 11 ? (struct layout){32, 48, 8, 72, 56, 8}
                                   : (struct layout){0, 8, 24, 72, 56, 0};
    uint64_t size =
        mq_process_find(python->process, "PyFrame_Type", &type) ? mq_python_word(python, type + 32) : 0;
    return (struct layout){32, 24, 48, size - WORD, 24, -1};
}

/* From Python 3.14 on, the lowest bits of a reference in a frame are flags. */
static uint64_t reference_at(const struct mq_python *python, uint64_t address)
{
    return mq_python_word(python, address) & ~UINT64_C(3);
}

static void read_words(const struct mq_python *python, uint64_t address, uint64_t *words, size_t count)
{
    if (!mq_process_read(python->process, address, count * WORD, words))
        for (size_t i = 0; i < count; i++)
            words[i] = mq_python_word(python, address + i * WORD);
}

static uint64_t first_thread(const struct mq_python *python, uint64_t interpreter)
{
    enum { NEAR = 24 };
    uint64_t words[INTERPRETER_WORDS];
    size_t count = python->minor >= 13 ? INTERPRETER_WORDS : NEAR;
    read_words(python, interpreter, words, count);
    for (size_t i = 0; i < count; i++)
        if (words[i] && mq_python_word(python, words[i] + THREADS_INTERPRETER) == interpreter &&
            !mq_python_word(python, words[i]))
            return words[i];
    return 0;
}

/* The runtime keeps its first interpreter and its main one side by side, and as a rule they are the same. */
static uint64_t newest_thread(const struct mq_python *python)
{
    uint64_t runtime, words[RUNTIME_WORDS], thread = 0;
    if (!mq_process_find(python->process, "_PyRuntime", &runtime))
        return 0;
    read_words(python, runtime, words, RUNTIME_WORDS);
    for (size_t i = 1; !thread && i < RUNTIME_WORDS; i++)
        if (words[i] >= MQ_PAGE && words[i] == words[i - 1])
            thread = first_thread(python, words[i]);
    return thread;
}

uint64_t mq_python_thread(const struct mq_python *python, pid_t thread, bool is_main)
{
    uint64_t state = newest_thread(python), words[THREAD_WORDS];
    for (int count = 0; state && count < MAX_THREADS; count++, state = words[NEXT_THREAD / WORD]) {
        read_words(python, state, words, THREAD_WORDS);
        if (is_main && !words[NEXT_THREAD / WORD])
            return state;
        /* The kernel's number for the thread follows the C library's, which is an address. */
        for (size_t i = 1; !is_main && i < THREAD_WORDS; i++)
            if (words[i] == (uint64_t)thread && words[i - 1] > UINT32_MAX)
                return state;
    }
    return 0;
}

static bool name_code(const struct mq_python *python, uint64_t code, struct mq_python_place *place)
{
    if (!mq_python_is(python, code, "code"))
        return false;
    mq_python_describe(python, mq_python_attribute(python, code, "co_name"), &place->function);
    mq_python_describe(python, mq_python_attribute(python, code, "co_filename"), &place->file);
    return place->function.kind == MQ_STRING && place->file.kind == MQ_STRING &&
           strcmp(place->file.text, "<shim>") != 0;
}

/* Where C calls Python there is a frame without code, but never many in a row. */
bool mq_python_next_frame(const struct mq_python *python, uint64_t thread, struct mq_python_place *place)
{
    struct layout layout = layout_of(python);
    for (int skipped = 0; skipped < 4; skipped++) {
        uint64_t next =
            mq_python_word(python, place->frame ? place->frame + layout.previous : thread + layout.current);
        place->frame = place->frame || layout.through < 0
                           ? next
                           : mq_python_word(python, next + (uint64_t)layout.through);
        if (!place->frame || name_code(python, reference_at(python, place->frame + layout.code), place))
            return place->frame != 0;
    }
    return false;
}

static uint64_t name_of_slot(const struct mq_python *python, uint64_t code, int64_t index)
{
    static const char *const lists[] = {"co_varnames", "co_cellvars", "co_freevars"};
    if (python->minor >= 11)
        return mq_python_element(python, mq_python_word(python, code + LOCAL_NAMES), index);
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) {
        uint64_t names = mq_python_attribute(python, code, lists[i]);
        uint64_t count = mq_python_word(python, names + 2 * (uint64_t)WORD);
        if ((uint64_t)index < count)
            return mq_python_element(python, names, index);
        index -= (int64_t)count;
    }
    return 0;
}

/* False past the last. `object` is 0 for one that has no value yet. */
static bool local_at(const struct mq_python *python, uint64_t frame, int index, struct mq_value *name,
                     uint64_t *object)
{
    struct layout layout = layout_of(python);
    uint64_t code = reference_at(python, frame + layout.code);
    uint64_t text = index < MAX_LOCALS ? name_of_slot(python, code, index) : 0;
    if (!text)
        return false;
    mq_python_describe(python, text, name);
    *object = reference_at(python, frame + layout.locals + (uint64_t)index * WORD);
    if (mq_python_is(python, *object, "cell"))
        *object = mq_python_word(python, *object + 2 * (uint64_t)WORD);
    return name->kind == MQ_STRING;
}

void mq_python_read_variable(const struct mq_python *python, uint64_t frame, const struct mq_path *path,
                             struct mq_value *value)
{
    struct mq_value name;
    uint64_t object = 0;
    *value = (struct mq_value){.kind = MQ_NO_SUCH_NAME, .is_set = true};
    uint64_t each;
    /* Before 3.11, an argument that a closure uses has an empty slot, and then a cell. */
    for (int index = 0; !object && local_at(python, frame, index, &name, &each); index++)
        if (strcmp(name.text, path->name) == 0) {
            value->line = 1;
            object = each;
        }
    if (!value->line)
        object =
            mq_python_item(python, mq_python_word(python, frame + layout_of(python).globals), path->name);
    if (object)
        mq_python_follow(python, object, path, value);
    else if (value->line)
        mq_unreadable(value, "has not been set");
}

void mq_python_each_local(const struct mq_python *python, uint64_t frame, mq_local_visitor *visit,
                          void *context)
{
    struct mq_value name;
    uint64_t object;
    for (int index = 0; local_at(python, frame, index, &name, &object); index++) {
        struct mq_value value = {.line = 1, .is_set = true};
        if (object) {
            mq_python_describe(python, object, &value);
            visit(context, name.text, &value);
        }
    }
}

static uint64_t last_exception(const struct mq_python *python, uint64_t interpreter)
{
    static uint64_t words[INTERPRETER_WORDS];
    read_words(python, interpreter, words, INTERPRETER_WORDS);
    /* The interpreter keeps the dictionaries of `sys` and of `builtins` side by side. */
    for (size_t i = 1; i < INTERPRETER_WORDS; i++)
        if (words[i] && words[i - 1] && mq_python_flags(python, words[i - 1]) & MQ_PY_DICT &&
            mq_python_flags(python, words[i]) & MQ_PY_DICT &&
            mq_python_item(python, words[i - 1], "excepthook"))
            return mq_python_item(python, words[i - 1], "last_value");
    return 0;
}

uint64_t mq_python_exception(const struct mq_python *python, uint64_t thread)
{
    enum { MAX_GENERATORS = 64 }; /* Each that is running, such as a context manager's, adds a link. */
    bool is_old = python->minor <= 10;
    uint64_t link = mq_python_word(python, thread + (is_old ? 144 : python->minor == 12 ? 104 : 120));
    for (int i = 0; link && i < MAX_GENERATORS;
         i++, link = mq_python_word(python, link + (is_old ? 24 : 8))) {
        uint64_t value = mq_python_word(python, link + (is_old ? 8 : 0));
        if (mq_python_flags(python, value) & MQ_PY_EXCEPTION)
            return value;
    }
    uint64_t last = last_exception(python, mq_python_word(python, thread + THREADS_INTERPRETER));
    return mq_python_flags(python, last) & MQ_PY_EXCEPTION ? last : 0;
}

/* `instruction` is in bytes from the start of the code. One that has no line gets that of the one before. */
static int line_of(const struct mq_python *python, uint64_t code, int64_t instruction)
{
    enum { BYTES_DATA = 32 };
    static unsigned char contents[MAX_LINE_TABLE];
    uint64_t bytes = mq_python_attribute(python, code, "co_linetable");
    int minor = bytes ? python->minor : 9;
    bytes = bytes ? bytes : mq_python_attribute(python, code, "co_lnotab");
    uint64_t size = mq_python_word(python, bytes + 2 * (uint64_t)WORD);
    struct mqt_line_table table = {
        .bytes = contents,
        .size = size < sizeof contents ? size : sizeof contents,
        .line = (int32_t)mq_python_word(python, mq_python_field(python, code, "co_firstlineno")),
    };
    if (!mq_process_read(python->process, bytes + BYTES_DATA, table.size, contents))
        return 0;
    int line = mqt_line_at(&table, minor, instruction);
    return line || table.used >= table.size ? line : (int)table.line;
}

size_t mq_python_positions(const struct mq_python *python, uint64_t thread,
                           struct mq_python_position *positions, size_t most)
{
    enum { INSTRUCTION = 56, OLD_INSTRUCTION_TO_LOCALS = 256 };
    struct layout layout = layout_of(python);
    uint64_t instruction = python->minor >= 11 ? INSTRUCTION : layout.locals - OLD_INSTRUCTION_TO_LOCALS;
    struct mq_state memory = {.process =
                                  python->process}; /* Frames lie side by side, so a page holds many. */
    uint64_t frame = mq_python_word(python, thread + layout.current);
    if (layout.through >= 0)
        frame = mq_python_word(python, frame + (uint64_t)layout.through);
    size_t count = 0;
    for (; frame && count < most; count++) {
        struct mq_python_position *position = &positions[count];
        if (!mq_load(&memory, frame + layout.code, &position->code) ||
            !mq_load(&memory, frame + instruction, &position->instruction) ||
            !mq_load(&memory, frame + layout.previous, &frame))
            break;
        if (python->minor < 11)
            position->instruction = (uint32_t)position->instruction;
    }
    return count;
}

bool mq_python_place_of(const struct mq_python *python, struct mq_python_position position,
                        struct mq_python_place *place)
{
    enum { TYPE = 8, BASIC_SIZE = 32 };
    uint64_t code = position.code & ~UINT64_C(3);
    if (!name_code(python, code, place))
        return false;
    /* Python 3.9 counts bytes, 3.10 counts instructions, and later ones point into the end of the code. */
    int64_t offset = (int32_t)position.instruction;
    if (python->minor >= 11)
        offset = (int64_t)(position.instruction - code -
                           mq_python_word(python, mq_python_word(python, code + TYPE) + BASIC_SIZE));
    else if (mq_python_attribute(python, code, "co_linetable"))
        offset *= 2;
    place->line = line_of(python, code, offset > 0 ? offset : 0);
    return true;
}

bool mq_python_next_raiser(const struct mq_python *python, uint64_t exception, struct mq_python_place *place)
{
    enum { NEXT = 16, FRAME = 24, INSTRUCTION = 32, FRAMES_DATA = 24 };
    uint64_t first = exception + (python->minor >= 11 ? 40 : 32);
    place->frame = mq_python_word(python, place->frame ? place->frame + NEXT : first);
    if (!mq_python_is(python, place->frame, "traceback"))
        return false;
    uint64_t frame = mq_python_word(python, place->frame + FRAME);
    uint64_t data = python->minor >= 11 ? mq_python_word(python, frame + FRAMES_DATA) : frame;
    uint64_t code = reference_at(python, data + layout_of(python).code);
    uint64_t position = mq_python_word(python, place->frame + INSTRUCTION);
    place->line = (int32_t)(position >> 32); /* Later releases work it out only when it is asked for. */
    if (place->line < 0 && (int32_t)position >= 0)
        place->line = line_of(python, code, (int32_t)position);
    return name_code(python, code, place);
}
