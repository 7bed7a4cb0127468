/* The fields of `struct mq_operation` as a table, for code that treats them all alike. */
#ifndef MPIQUEUES_OPERATION_H
#define MPIQUEUES_OPERATION_H

#include "mqsx.h"
#include <string.h>

enum mq_kind { MQ_IS_wide, MQ_IS_caller, MQ_IS_small, MQ_IS_name, MQ_IS_maybe, MQ_IS_truth, MQ_IS_choice };

struct mq_column {
    const char *name;
    enum mq_kind kind;
    size_t offset, size;
    const char *const *texts; /* Of a choice. */
};

/* clang-format off */
#define MQ_COLUMN(kind, field) \
    {#field, MQ_IS_##kind, offsetof(struct mq_operation, field), sizeof(MQ_MEMBER_##kind), NULL},
#define MQ_CHOICE_COLUMN(field, CHOICE) \
    {#field, MQ_IS_choice, offsetof(struct mq_operation, field), 1, MQ_TEXTS_OF(CHOICE)},
static const struct mq_column mq_columns[] = {MQ_OPERATION(MQ_COLUMN, MQ_CHOICE_COLUMN)};
/* clang-format on */
enum { MQ_COLUMNS = sizeof mq_columns / sizeof *mq_columns };

static inline uint64_t mq_column_value(const struct mq_column *column, const struct mq_operation *operation)
{
    const void *place = (const char *)operation + column->offset;
    if (column->size == sizeof(uint64_t))
        return *(const uint64_t *)place;
    if (column->size == sizeof(uint32_t))
        return *(const uint32_t *)place;
    return *(const uint8_t *)place;
}

/* Null if `choice` is none of the constants. */
static inline const char *mq_choice_text(const char *const *texts, uint64_t choice)
{
    for (; *texts && choice; choice--)
        texts++;
    return *texts;
}

/* Tells one field as a fact, unless it is unknown. `names` holds the texts of `mq_name`'s numbers. */
static inline void mq_tell_field(const struct mq_column *column, const struct mq_operation *operation,
                                 const char *const *names, mqsx_sink *sink, void *context)
{
    uint64_t value = mq_column_value(column, operation);
    mqsx_fact fact = {column->name, MQSX_TEXT, (int64_t)value, NULL};
    if (value == mq_column_value(column, &MQ_BLANK_OPERATION))
        return;
    switch (column->kind) {
    case MQ_IS_wide:
        fact.kind = MQSX_UNSIGNED;
        break;
    case MQ_IS_caller:
        sink(context, &(mqsx_fact){column->name, MQSX_OBJECT, 0, NULL});
        sink(context, &(mqsx_fact){"address", MQSX_UNSIGNED, fact.number, NULL});
        fact = (mqsx_fact){NULL, MQSX_END, 0, NULL};
        break;
    case MQ_IS_small:
        fact.number = (int32_t)value;
        if (fact.number == MQ_ANY)
            fact.text = "any";
        else
            fact.kind = MQSX_NUMBER;
        break;
    case MQ_IS_name:
        fact.text = names[value];
        break;
    case MQ_IS_maybe:
    case MQ_IS_truth:
        fact.kind = MQSX_FLAG;
        break;
    case MQ_IS_choice:
        fact.text = mq_choice_text(column->texts, value);
        if (!fact.text)
            return;
        break;
    }
    sink(context, &fact);
}

#endif
