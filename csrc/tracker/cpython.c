#include "cpython.h"
#include "line_tables.h"
#include "loader.h"
#include "state.h"
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

/* Offsets in a 64-bit build with the interpreter lock. A release series does not change them. */
struct version {
    int minor;
    /* In a thread state. If `cframe` is not 0, `frame` is in the structure that it points to. */
    uint8_t cframe, frame;
    /* In a frame. */
    uint8_t frame_size, outer, code, instruction, owner;
    /* In a code object. Without `bytecode`, a frame's instruction is an index and not an address. */
    uint8_t first_line, file, name, line_table, bytecode;
    /* Where the characters of a string begin. */
    uint8_t ascii_text, other_text;
};

/* clang-format off */
static const struct version versions[] = {
    { 9,    0, 24,   108, 24, 32, 104,  0,   40, 104, 112, 120,   0,   48, 72},
    {10,    0, 24,   100, 24, 32,  96,  0,   40, 104, 112, 120,   0,   48, 72},
    {11,   56,  8,    64, 48, 32,  56,  0,   72, 112, 120, 136, 184,   48, 72},
    {12,   56,  0,    72,  8,  0,  56, 70,   68, 112, 120, 136, 192,   40, 56},
    {13,    0, 72,    72,  8,  0,  56, 70,   68, 112, 120, 136, 200,   40, 56},
    {14,    0, 72,    76,  8,  0,  56, 74,   68, 112, 120, 136, 208,   40, 56},
};
/* clang-format on */

/* The same in all of those. */
enum { OBJECT_TYPE = 8, OBJECT_LENGTH = 16, BYTES_CONTENT = 32, STRING_STATE = 32 };
enum { STRING_WIDTH_SHIFT = 2, STRING_WIDTH_MASK = 7, STRING_IS_COMPACT = 1 << 5, STRING_IS_ASCII = 1 << 6 };
enum { FIRST_OWNER_IN_C = 3, REFERENCE_TAGS = 3, LARGEST_FRAME = 112 };

static struct {
    const struct version *version;
    int pid;
    void *(*thread_state)(void);
    int (*is_finalizing)(void);
    uintptr_t code_type, string_type, bytes_type;
} python;

/* The offsets have led to a code object, and from that to strings and bytes. */
static bool is_layout_proved;

struct string {
    const uint8_t *characters;
    size_t length, width;
};

/* 0 unless it is a final release of Python 3. */
static int minor_version(void)
{
    const unsigned long *number = mqt_find_global("Py_Version"); /* Since 3.11. */
    if (number)
        return (*number & 0xFF0000F0) == 0x030000F0 ? (int)(*number >> 16 & 0xFF) : 0;
    const char *(*text_of_version)(void) = (__typeof__(text_of_version))mqt_find_global("Py_GetVersion");
    const char *text = text_of_version ? text_of_version() : "";
    return strncmp(text, "3.", 2) == 0 ? (int)strtol(text + 2, NULL, 10) : 0;
}

static void find_python(void)
{
    /* The type of types is its own type. Free-threaded builds keep an object's type further on, as do those
     * that trace references before 3.13. */
    const uintptr_t *type = mqt_find_global("PyType_Type");
    if (sizeof(void *) != 8 || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ || !type ||
        type[OBJECT_TYPE / sizeof *type] != (uintptr_t)type)
        return;
    int minor = minor_version();
    python.pid = getpid();
    python.thread_state = (__typeof__(python.thread_state))mqt_find_global("PyGILState_GetThisThreadState");
    python.is_finalizing = (__typeof__(python.is_finalizing))mqt_find_global(minor < 13 ? "_Py_IsFinalizing"
                                                                                        : "Py_IsFinalizing");
    python.code_type = (uintptr_t)mqt_find_global("PyCode_Type");
    python.string_type = (uintptr_t)mqt_find_global("PyUnicode_Type");
    python.bytes_type = (uintptr_t)mqt_find_global("PyBytes_Type");
    for (size_t i = 0; i < sizeof versions / sizeof *versions; i++)
        if (versions[i].minor == minor && python.thread_state && python.is_finalizing && python.code_type &&
            python.string_type && python.bytes_type)
            python.version = &versions[i];
}

bool mqt_has_python(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_python);
    return python.version;
}

static uintptr_t word_at(uintptr_t address)
{
    uintptr_t word;
    memcpy(&word, mqt_pointer(address), sizeof word);
    return word;
}

static int32_t int_at(uintptr_t address)
{
    int32_t number;
    memcpy(&number, mqt_pointer(address), sizeof number);
    return number;
}

/* Through the kernel, so that a wrong address is an error and not a crash. */
static bool copy_safely(int thread, uintptr_t address, void *copy, size_t size)
{
    struct iovec to = {copy, size}, from = {mqt_pointer(address), size};
    int error = errno;
    bool is_whole = process_vm_readv(thread, &to, 1, &from, 1, 0) == (ssize_t)size;
    errno = error;
    return is_whole;
}

/* As the main thread shuts Python down, it frees the states and frames of the others without waiting for
 * them. */
static bool copy_from_thread(int thread, uintptr_t address, void *copy, size_t size)
{
    if (thread != python.pid || !__atomic_load_n(&is_layout_proved, __ATOMIC_RELAXED))
        return copy_safely(thread, address, copy, size) && !python.is_finalizing();
    memcpy(copy, mqt_pointer(address), size);
    return true;
}

static bool has_type(int thread, uintptr_t object, uintptr_t type)
{
    uintptr_t found;
    return copy_safely(thread, object + OBJECT_TYPE, &found, sizeof found) && found == type;
}

static bool prove_layout(int thread, uintptr_t code)
{
    const struct version *version = python.version;
    if (!has_type(thread, code, python.code_type) ||
        !has_type(thread, word_at(code + version->file), python.string_type) ||
        !has_type(thread, word_at(code + version->name), python.string_type) ||
        !has_type(thread, word_at(code + version->line_table), python.bytes_type))
        return false;
    __atomic_store_n(&is_layout_proved, true, __ATOMIC_RELAXED);
    return true;
}

uintptr_t mqt_innermost_python_frame(int thread)
{
    const struct version *version = python.version;
    uintptr_t holder = python.is_finalizing() ? 0 : (uintptr_t)python.thread_state(), frame;
    if (holder && version->cframe &&
        !copy_from_thread(thread, holder + version->cframe, &holder, sizeof holder))
        return 0;
    return holder && copy_from_thread(thread, holder + version->frame, &frame, sizeof frame) ? frame : 0;
}

bool mqt_read_python_frame(int thread, uintptr_t address, struct mqt_python_frame *frame)
{
    const struct version *version = python.version;
    uint8_t bytes[LARGEST_FRAME];
    uintptr_t copy = (uintptr_t)bytes;
    if (!copy_from_thread(thread, address, bytes, version->frame_size))
        return false;
    *frame = (struct mqt_python_frame){.outer = word_at(copy + version->outer)};
    uintptr_t code = word_at(copy + version->code) & ~(uintptr_t)REFERENCE_TAGS;
    if (!code || (version->owner && bytes[version->owner] >= FIRST_OWNER_IN_C))
        return true;
    if (!__atomic_load_n(&is_layout_proved, __ATOMIC_RELAXED) && !prove_layout(thread, code))
        return false;
    if (word_at(code + OBJECT_TYPE) != python.code_type)
        return true;
    frame->code = code;
    if (version->bytecode)
        frame->offset = (int64_t)(word_at(copy + version->instruction) - (code + version->bytecode));
    else
        frame->offset = (int64_t)int_at(copy + version->instruction) * (version->minor == 9 ? 1 : 2);
    return true;
}

/* Empty for the instance of a subclass, whose characters are elsewhere. */
static struct string string_at(uintptr_t member)
{
    uintptr_t object = word_at(member);
    unsigned state = *(const uint8_t *)mqt_pointer(object + STRING_STATE);
    if (!(state & STRING_IS_COMPACT))
        return (struct string){0};
    size_t start = state & STRING_IS_ASCII ? python.version->ascii_text : python.version->other_text;
    return (struct string){mqt_pointer(object + start), word_at(object + OBJECT_LENGTH),
                           state >> STRING_WIDTH_SHIFT & STRING_WIDTH_MASK};
}

static struct string line_table_of(uintptr_t code)
{
    uintptr_t object = word_at(code + python.version->line_table);
    return (struct string){mqt_pointer(object + BYTES_CONTENT), word_at(object + OBJECT_LENGTH), 1};
}

/* Returns the end of what it wrote, which is at most 4 bytes. */
static char *put_utf8(char *text, uint32_t character)
{
    static const uint8_t leads[] = {0, 0xC0, 0xE0, 0xF0};
    bool is_raw_byte = character >= 0xDC80 && character <= 0xDCFF; /* Of a path that is not UTF-8. */
    int more = is_raw_byte ? 0 : (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    *text++ = (char)(leads[more] | character >> 6 * more);
    while (more-- > 0)
        *text++ = (char)(0x80 | (character >> 6 * more & 0x3F));
    return text;
}

static bool copy_name(struct string name, char text[MQT_LONGEST_PYTHON_NAME])
{
    const char *last = text + MQT_LONGEST_PYTHON_NAME - sizeof(uint32_t) - 1;
    if (!name.length || name.width > sizeof(uint32_t))
        return false;
    for (size_t i = 0; i < name.length; i++) {
        uint32_t character = 0;
        if (text > last)
            return false;
        memcpy(&character, name.characters + i * name.width, name.width);
        text = put_utf8(text, character);
    }
    *text = '\0';
    return true;
}

bool mqt_find_python_place(const struct mqt_python_frame *frame, struct mqt_python_place *place)
{
    const struct version *version = python.version;
    struct string bytes = line_table_of(frame->code);
    struct mqt_line_table table = {bytes.characters, bytes.length, 0,
                                   int_at(frame->code + version->first_line)};
    place->line = mqt_line_at(&table, version->minor, frame->offset);
    place->table_size = table.used;
    return place->line && copy_name(string_at(frame->code + version->file), place->file) &&
           copy_name(string_at(frame->code + version->name), place->function);
}

/* Fletcher's two sums, over words, since a script's line table can have many thousands of bytes. */
static uint64_t add_to_checksum(uint64_t checksum, struct string string)
{
    size_t size = string.length * string.width, done = 0;
    uint64_t sum = size, sum_of_sums = 0, rest = 0;
    for (; done + sizeof(uintptr_t) <= size; done += sizeof(uintptr_t)) {
        sum += word_at((uintptr_t)string.characters + done);
        sum_of_sums += sum;
    }
    for (; done < size; done++)
        rest = rest << 8 | string.characters[done];
    return mqt_mix(mqt_mix(mqt_mix(checksum + sum) + sum_of_sums) + rest);
}

uint64_t mqt_python_checksum(const struct mqt_python_frame *frame, size_t table_size)
{
    const struct version *version = python.version;
    struct string table = line_table_of(frame->code);
    if (table.length > table_size)
        table.length = table_size;
    uint64_t checksum = mqt_mix((uint32_t)int_at(frame->code + version->first_line));
    checksum = add_to_checksum(checksum, string_at(frame->code + version->file));
    checksum = add_to_checksum(checksum, string_at(frame->code + version->name));
    return add_to_checksum(checksum, table);
}
