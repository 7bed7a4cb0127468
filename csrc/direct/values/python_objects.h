/* The objects of CPython 3.9 to 3.14, read from memory. No code of the target's runs, so a property has no
 * value.
 *
 * Every function gives 0 for what is not there or cannot be read, and takes 0 for an object. */
#ifndef MPIQUEUES_PYTHON_OBJECTS_H
#define MPIQUEUES_PYTHON_OBJECTS_H

#include "../process.h"
#include "value.h"

/* Of a type's flags. */
#define MQ_PY_DICT (UINT64_C(1) << 29)
#define MQ_PY_EXCEPTION (UINT64_C(1) << 30)

struct mq_python {
    const struct mq_process *process;
    int minor;            /* 10 also stands for 9. */
    uint64_t tuple_items; /* Where a tuple's first item is. */
};

/* False if the process has no interpreter, or one whose objects are laid out otherwise. */
bool mq_python_open(const struct mq_process *process, struct mq_python *python);

uint64_t mq_python_word(const struct mq_python *python, uint64_t address);
uint64_t mq_python_flags(const struct mq_python *python, uint64_t object);
/* Whether the object's own type has this name. */
bool mq_python_is(const struct mq_python *python, uint64_t object, const char *type_name);
void mq_python_type_name(const struct mq_python *python, uint64_t object, char *name, size_t room);
/* Of a list or a tuple. A negative index counts from the end. */
uint64_t mq_python_element(const struct mq_python *python, uint64_t sequence, int64_t index);
uint64_t mq_python_item(const struct mq_python *python, uint64_t dict, const char *key);
uint64_t mq_python_attribute(const struct mq_python *python, uint64_t object, const char *name);
/* The address of a field that the object's type declares to Python as a member. */
uint64_t mq_python_field(const struct mq_python *python, uint64_t object, const char *name);

void mq_python_describe(const struct mq_python *python, uint64_t object, struct mq_value *value);
/* Takes the path's steps from the object that its name stands for. */
void mq_python_follow(const struct mq_python *python, uint64_t object, const struct mq_path *path,
                      struct mq_value *value);

#endif
