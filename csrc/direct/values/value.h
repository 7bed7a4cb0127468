/* A way from a name to a value, such as grid->cells[2], and what was found there. */
#ifndef MPIQUEUES_VALUE_H
#define MPIQUEUES_VALUE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MQ_LONGEST_STRING 200

/* mpiqueues/targets/expressions.py has the same two lists. */
enum mq_step_kind { MQ_MEMBER, MQ_ELEMENT, MQ_KEY, MQ_LENGTH };
enum mq_value_kind {
    MQ_NO_SUCH_NAME,
    MQ_UNREADABLE, /* The text completes a sentence about the expression. */
    MQ_SCALAR,
    MQ_STRING,
    MQ_POINTER,
    MQ_SEQUENCE,
    MQ_RECORD, /* The text lists its members. */
};

struct mq_step {
    enum mq_step_kind kind;
    const char *name; /* Of a member or a key. */
    int64_t index; /* For a length: whether it is that of a string's text, up to a NUL or to its padding. */
};

struct mq_path {
    const char *name;
    const struct mq_step *steps;
    size_t count;
};

struct mq_value {
    enum mq_value_kind kind;
    char text[1024];
    int64_t first, length; /* A sequence's indexes; or a string's stored length, and that of its text. */
    int line;              /* Where the path's first name is declared, if it is local; else 0. */
    bool is_set;           /* The compiler vouches that the path's first name has been given a value. */
};

__attribute__((format(printf, 3, 4))) void mq_set_value(struct mq_value *value, enum mq_value_kind kind,
                                                        const char *format, ...);
/* Says why, and returns false. */
bool mq_unreadable(struct mq_value *value, const char *reason);
void mq_set_real(struct mq_value *value, double number, int digits);
void mq_add_member(struct mq_value *value, const char *name);

#endif
