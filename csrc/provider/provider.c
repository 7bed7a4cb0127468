#include "provider.h"
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int mq_refuse(struct mq_provider *provider, int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    /* NOLINTNEXTLINE(clang-analyzer-valist.*): it loses sight of va_start from the second file on. */
    (void)vsnprintf(provider->refusal, sizeof provider->refusal, format, arguments);
    va_end(arguments);
    /* Hosts take this as a printf format, and it may quote the target. */
    for (char *percent = provider->refusal; (percent = strchr(percent, '%'));)
        *percent = '?';
    return code;
}

bool mq_add_communicator(struct mq_provider *provider, size_t first_fact)
{
    struct mq_communicator *all =
        mq_grow(provider->communicators, provider->communicator_count, &provider->communicator_capacity,
                sizeof *all, MQSX_MAX_COMMUNICATORS);
    if (all)
        provider->communicators = all;
    if (!all || provider->facts.full) {
        provider->incomplete =
            "there are more communicators than the limit of 100,000, or than memory allows";
        return false;
    }
    all[provider->communicator_count++] =
        (struct mq_communicator){.facts = {first_fact, provider->facts.count}};
    return true;
}

bool mq_add_operation(struct mq_provider *provider, size_t first_fact, size_t communicator, int queue,
                      int64_t order)
{
    struct mq_operation *all = mq_grow(provider->operations, provider->operation_count,
                                       &provider->operation_capacity, sizeof *all, MQSX_MAX_OPERATIONS);
    if (all)
        provider->operations = all;
    if (!all || provider->facts.full) {
        provider->communicators[communicator].incomplete[queue] =
            "there are more operations than the limit of 1,000,000, or than memory allows";
        provider->facts.count = first_fact;
        return false;
    }
    all[provider->operation_count++] =
        (struct mq_operation){{first_fact, provider->facts.count}, communicator, queue, order};
    return true;
}

void mq_mark_all(struct mq_provider *provider, int queue, const char *reason)
{
    for (size_t i = 0; i < provider->communicator_count; i++)
        provider->communicators[i].incomplete[queue] = reason;
}
