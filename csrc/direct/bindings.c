#include "bindings.h"
#include <dlfcn.h>
#include <string.h>

PyObject *mq_text_or_none(const char *text)
{
    return text ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace") : Py_BuildValue("");
}

PyObject *mq_append(PyObject *list, PyObject *item)
{
    if (!item || PyList_Append(list, item) != 0)
        Py_CLEAR(list);
    Py_XDECREF(item);
    return list;
}

int mq_parse_process(PyObject *capsule, void *result)
{
    return (*(void **)result = PyCapsule_GetPointer(capsule, MQ_TARGET)) != NULL;
}

/* Wherever there are C++ names there is the C++ library, which the tool does not otherwise need. */
PyObject *mq_demangled(const char *name)
{
    static char *(*demangler)(const char *, char *, size_t *, int *);
    if (!name || strncmp(name, "_Z", 2) != 0)
        return mq_text_or_none(name);
    void *library = demangler ? NULL : dlopen("libstdc++.so.6", RTLD_LAZY);
    if (library)
        *(void **)&demangler = dlsym(library, "__cxa_demangle");
    char *readable = demangler ? demangler(name, NULL, NULL, NULL) : NULL;
    PyObject *result = mq_text_or_none(readable ? readable : name);
    free(readable);
    return result;
}
