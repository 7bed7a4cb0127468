#include "provider.h"
#include "operation.h"
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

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

/* Room for the most that there can be takes no memory until it is used, and unlike an array that grows
 * step by step it leaves no holes in the heap. */
static void reserve_for_long_queues(struct mq_provider *provider)
{
    enum { LONG = 4096, PAGE = 4096 };
    if (provider->operation_count != LONG)
        return;
    struct mq_operation *all = realloc(provider->operations, MQSX_MAX_OPERATIONS * sizeof *all);
    if (!all)
        return;
    provider->operations = all;
    provider->operation_capacity = MQSX_MAX_OPERATIONS;
    /* Huge pages spare thousands of page faults. */
    (void)madvise((char *)all - (uintptr_t)all % PAGE, MQSX_MAX_OPERATIONS * sizeof *all, MADV_HUGEPAGE);
}

bool mq_add_operation(struct mq_provider *provider, const struct mq_operation *operation, size_t communicator,
                      int queue, int64_t order)
{
    reserve_for_long_queues(provider);
    struct mq_operation *all = mq_grow(provider->operations, provider->operation_count,
                                       &provider->operation_capacity, sizeof *all, MQSX_MAX_OPERATIONS);
    if (all)
        provider->operations = all;
    struct mq_placement *placements =
        mq_grow(provider->placements, provider->operation_count, &provider->placement_capacity,
                sizeof *placements, MQSX_MAX_OPERATIONS);
    if (placements)
        provider->placements = placements;
    if (!all || !placements) {
        provider->communicators[communicator].incomplete[queue] =
            "there are more operations than the limit of 1,000,000, or than memory allows";
        return false;
    }
    size_t index = provider->operation_count++;
    all[index] = *operation;
    placements[index] =
        (struct mq_placement){order, (uint32_t)index, (uint32_t)communicator, (uint32_t)queue};
    return true;
}

void mq_mark_all(struct mq_provider *provider, int queue, const char *reason)
{
    for (size_t i = 0; i < provider->communicator_count; i++)
        provider->communicators[i].incomplete[queue] = reason;
}

uint32_t mq_name(struct mq_provider *provider, const char *text)
{
    return mq_names_add(&provider->names, text);
}

void mq_put_operation(struct mq_provider *provider, const struct mq_operation *operation)
{
    const char *const *names = (const char *const *)provider->names.texts;
    for (int i = 0; i < MQ_COLUMNS; i++)
        mq_tell_field(&mq_columns[i], operation, names, mq_put_fact, &provider->facts);
}

static size_t index_of_found(const struct mq_provider *provider, const char *name)
{
    size_t index = 0;
    while (index < provider->found_count && strcmp(provider->found[index].name, name) != 0)
        index++;
    return index;
}

void mq_remember(struct mq_provider *provider, const char *name, uint64_t value)
{
    size_t index = index_of_found(provider, name);
    if (index == MQSX_MAX_FOUND)
        return;
    if (index == provider->found_count)
        provider->found_count++;
    (void)snprintf(provider->found[index].name, sizeof provider->found[index].name, "%s", name);
    provider->found[index].value = value;
}

bool mq_recall(struct mq_provider *provider, const char *name, uint64_t *value)
{
    size_t index = index_of_found(provider, name);
    if (index < provider->found_count) {
        *value = provider->found[index].value;
        return true;
    }
    char symbol[sizeof MQSX_FOUND + sizeof provider->found[0].name];
    mqs_address address = 0;
    (void)snprintf(symbol, sizeof symbol, MQSX_FOUND "%s", name);
    if (provider->reader.image_callbacks->find_symbol(provider->reader.image, symbol, &address) != MQS_OK)
        return false;
    *value = address;
    return true;
}
