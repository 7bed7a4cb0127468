#include "value.h"
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void mq_set_value(struct mq_value *value, enum mq_value_kind kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    value->kind = kind;
    (void)vsnprintf(value->text, sizeof value->text, format, arguments); /* NOLINT(clang-analyzer-valist.*) */
    va_end(arguments);
}

bool mq_unreadable(struct mq_value *value, const char *reason)
{
    mq_set_value(value, MQ_UNREADABLE, "%s", reason);
    return false;
}

/* The sign of a NaN means nothing, and would tell ranks apart. */
void mq_set_real(struct mq_value *value, double number, int digits)
{
    mq_set_value(value, MQ_SCALAR, "%.*g", digits, isnan(number) ? fabs(number) : number);
}

void mq_add_member(struct mq_value *value, const char *name)
{
    size_t used = strlen(value->text);
    if (used + strlen(name) + 2 <= sizeof value->text)
        (void)snprintf(value->text + used, sizeof value->text - used, "%s ", name);
}
