#include "last_words.h"
#include "hold.h"
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum {
    KEPT_OUTPUT = 1024,
    MOST_PYTHON_FRAMES = 12,
    FRESH_SECONDS = 10, /* An embedded interpreter may print an exception and go on. */
};

static void *look_up(const char *name)
{
    void *address = dlsym(RTLD_DEFAULT, name);
    if (!address)
        dlerror();
    return address;
}

/* Standard error. Threads that write at once can garble it, but not overrun it. */

static char output[KEPT_OUTPUT];
static size_t output_length;
static bool output_is_closed;

void mqt_note_error_output(const void *bytes, size_t size)
{
    static const char backtrace[] = "\nError termination"; /* gfortran's would push its message out. */
    size_t length = sizeof backtrace - 1;
    output_is_closed |= bytes && size >= length && memcmp(bytes, backtrace, length) == 0;
    if (output_is_closed || !bytes)
        return;
    size_t start = __atomic_fetch_add(&output_length, size, __ATOMIC_RELAXED);
    for (size_t i = size > KEPT_OUTPUT ? size - KEPT_OUTPUT : 0; i < size; i++)
        output[(start + i) % KEPT_OUTPUT] = ((const char *)bytes)[i];
}

static void tell_output(void)
{
    static char text[KEPT_OUTPUT + 1];
    size_t end = __atomic_load_n(&output_length, __ATOMIC_RELAXED), length = 0;
    for (size_t i = end > KEPT_OUTPUT ? end - KEPT_OUTPUT : 0; i < end; i++)
        if (output[i % KEPT_OUTPUT])
            text[length++] = output[i % KEPT_OUTPUT];
    mqt_tell_text("output", text);
}

/* The C library, and C++ by the Itanium ABI. */

struct abort_message {
    unsigned size;
    char text[];
};

struct type_info {
    const void *methods;
    const char *name;
};

/* std::exception_ptr. The padding has it returned through memory, as a class with a destructor is. */
struct exception_pointer {
    void *object, *padding[3];
};

struct standard_exception {
    const struct {
        void *destructors[2];
        const char *(*what)(const struct standard_exception *);
    } * methods;
};

static struct abort_message *const *abort_message;
static const struct type_info *(*current_type)(void), *standard_type;
static struct exception_pointer (*current_exception)(void);
static bool (*catches)(const struct type_info *, const struct type_info *thrown, void **object, unsigned);

void mqt_find_runtimes(void)
{
    abort_message = look_up("__abort_msg");
    current_type = look_up("__cxa_current_exception_type");
    current_exception = look_up("_ZSt17current_exceptionv");
    standard_type = look_up("_ZTISt9exception");
    catches = look_up("_ZNK10__cxxabiv117__class_type_info10__do_catchEPKSt9type_infoPPvj");
}

static void tell_cxx_exception(void)
{
    const struct type_info *type = current_type ? current_type() : NULL;
    void *object = type && current_exception ? current_exception().object : NULL;
    if (type && (object || !current_exception))
        mqt_tell_text("c++", type->name);
    if (object && catches && standard_type && catches(standard_type, type, &object, 1)) {
        const struct standard_exception *exception = object;
        const char *what = exception->methods->what(exception);
        mqt_tell_text("message", what ? what : "");
    }
}

/* Python, through its stable interface. */

typedef void object;

static struct {
    object *(*item)(object *tuple, ptrdiff_t index);
    object *(*attribute)(object *, const char *name);
    object *(*as_string)(object *);
    const char *(*as_utf8)(object *);
    void (*release)(object *);
    void (*clear_error)(void);
} python;

static struct {
    time_t time;
    char type[128], message[512];
    char frames[MOST_PYTHON_FRAMES][512]; /* A ring of "LINE FUNCTION FILE". */
    unsigned frame_count;
} uncaught;

/* It takes over the reference to `owner`. Either may be null. */
static object *attribute(object *owner, const char *name)
{
    object *value = owner ? python.attribute(owner, name) : NULL;
    python.clear_error();
    python.release(owner);
    return value;
}

/* Appends `str(value)`, and takes over the reference. */
static void append(char *text, size_t size, object *value, const char *after)
{
    object *string = value ? python.as_string(value) : NULL;
    const char *bytes = string ? python.as_utf8(string) : NULL;
    size_t length = strlen(text);
    (void)snprintf(text + length, size - length, "%s%s", bytes ? bytes : "?", after);
    python.clear_error();
    python.release(string);
    python.release(value);
}

static void note_traceback(object *traceback)
{
    for (object *line; traceback && (line = python.attribute(traceback, "tb_lineno"));) {
        char *text = uncaught.frames[uncaught.frame_count++ % MOST_PYTHON_FRAMES];
        *text = '\0';
        append(text, sizeof *uncaught.frames, line, " ");
        object *code = attribute(python.attribute(traceback, "tb_frame"), "f_code");
        append(text, sizeof *uncaught.frames, code ? python.attribute(code, "co_name") : NULL, " ");
        append(text, sizeof *uncaught.frames, attribute(code, "co_filename"), "");
        traceback = attribute(traceback, "tb_next");
    }
    python.clear_error(); /* The last is None. */
    python.release(traceback);
}

static int on_audit(const char *event, object *arguments, void *unused)
{
    (void)unused;
    if (strcmp(event, "sys.excepthook") != 0 || !mqt_can_hold())
        return 0;
    object *type = python.item(arguments, 1), *value = python.item(arguments, 2);
    memset(&uncaught, 0, sizeof uncaught);
    if (type && value) {
        append(uncaught.type, sizeof uncaught.type, python.attribute(type, "__name__"), "");
        append(uncaught.message, sizeof uncaught.message, python.as_string(value), "");
        note_traceback(python.attribute(value, "__traceback__"));
        uncaught.time = time(NULL);
    }
    python.clear_error();
    return 0;
}

void mqt_listen_to_python(void)
{
    int (*add_hook)(__typeof__(&on_audit), void *) = look_up("PySys_AddAuditHook");
    if (!add_hook)
        return;
    python.item = look_up("PyTuple_GetItem");
    python.attribute = look_up("PyObject_GetAttrString");
    python.as_string = look_up("PyObject_Str");
    python.as_utf8 = look_up("PyUnicode_AsUTF8");
    python.release = look_up("Py_DecRef");
    python.clear_error = look_up("PyErr_Clear");
    if (python.item && python.attribute && python.as_string && python.as_utf8 && python.release &&
        python.clear_error)
        add_hook(on_audit, NULL);
}

bool mqt_has_python_exception(void)
{
    return uncaught.time && time(NULL) - uncaught.time <= FRESH_SECONDS;
}

static void tell_python_exception(void)
{
    mqt_tell_text("python", uncaught.type);
    mqt_tell_text("message", uncaught.message);
    for (unsigned i = 1; i <= uncaught.frame_count && i <= MOST_PYTHON_FRAMES; i++)
        mqt_tell_text("frame", uncaught.frames[(uncaught.frame_count - i) % MOST_PYTHON_FRAMES]);
}

void mqt_tell_last_words(void)
{
    if (abort_message && *abort_message)
        mqt_tell_text("message", (*abort_message)->text);
    else if (mqt_has_python_exception())
        tell_python_exception();
    else
        tell_cxx_exception();
    tell_output();
}
