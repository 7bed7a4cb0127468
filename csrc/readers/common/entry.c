/* The MQS entry points and the extension, over the snapshot that a provider reads. */
#include "operation.h"
#include "provider.h"
#include "standard.h"
#include <stdlib.h>
#include <string.h>

#define DECLARE(required, result, name, parameters)                                                          \
    __attribute__((visibility("default"))) result name parameters;
MQS_ENTRY_POINTS(DECLARE)
MQSX_ENTRY_POINTS(DECLARE)

struct image_info {
    const mqs_image_callbacks *callbacks;
};

struct session {
    struct mq_provider provider;
    int opened;       /* What `provider_open` returned. */
    uint32_t *sorted; /* The operations' indices, in the order of their placements. */
    size_t communicator, next_operation, end_of_queue;
    int queue;
    const struct mq_operation *operation;
};

static const mqs_basic_callbacks *basic;
static const char *const queue_names[MQS_QUEUES] = {"sends", "receives", "unexpected"};

void mqs_setup_basic_callbacks(const mqs_basic_callbacks *callbacks)
{
    basic = callbacks;
}

int mqs_version_compatibility(void)
{
    return MQS_COMPATIBILITY;
}

char *mqs_version_string(void)
{
    return (char *)provider_version;
}

int mqs_dll_taddr_width(void)
{
    return sizeof(mqs_address);
}

char *mqs_dll_error_string(int code)
{
    return code == MQSX_NO_MEMORY ? "out of memory" : "the queues of this process cannot be read";
}

int mqs_setup_image(mqs_image *image, const mqs_image_callbacks *callbacks)
{
    struct image_info *info = basic->allocate(sizeof *info);
    if (!info)
        return MQSX_NO_MEMORY;
    info->callbacks = callbacks;
    basic->put_image_info(image, info);
    return MQS_OK;
}

/* Whatever decides this is in memory, which only a process has. */
int mqs_image_has_queues(mqs_image *image, char **message)
{
    (void)image;
    *message = NULL;
    return MQS_OK;
}

void mqs_destroy_image_info(void *info)
{
    basic->release(info);
}

int mqs_setup_process(mqs_process *process, const mqs_process_callbacks *callbacks)
{
    struct session *session = calloc(1, sizeof *session);
    if (!session)
        return MQSX_NO_MEMORY;
    mqs_image *image = callbacks->image(process);
    const struct image_info *info = basic->get_image_info(image);
    mqs_type_sizes sizes[2] = {{0}}; /* Room for hosts that write Open MPI's longer form. */
    info->callbacks->type_sizes(process, sizes);
    struct mq_reader *reader = &session->provider.reader;
    reader->process = process;
    reader->image = image;
    reader->image_callbacks = info->callbacks;
    reader->process_callbacks = callbacks;
    reader->word = sizes->pointer_size == 4 ? 4 : 8;
    session->opened = MQS_NO_INFORMATION;
    basic->put_process_info(process, session);
    return MQS_OK;
}

static bool is_readable(const struct session *session)
{
    return session->opened == MQS_OK || session->opened == MQSX_PARTIAL;
}

/* A launcher that links the MPI library defines this symbol. Its value means nothing. */
static bool is_told_to_ignore(struct mq_reader *reader)
{
    return mq_symbol(reader, "MPIR_Ignore_queues") != 0;
}

int mqs_process_has_queues(mqs_process *process, char **message)
{
    struct session *session = basic->get_process_info(process);
    if (session->provider.state)
        provider_close(&session->provider);
    session->provider.state = NULL;
    mq_start_reading(&session->provider.reader);
    session->opened = provider_open(&session->provider);
    if (is_readable(session) && is_told_to_ignore(&session->provider.reader))
        session->opened = mq_refuse(
            &session->provider, MQSX_UNSUPPORTED,
            "this process defines MPIR_Ignore_queues, which asks debuggers to leave its queues alone; "
            "look at a rank, or remove that symbol from the program");
    *message = session->opened == MQS_OK ? NULL : session->provider.refusal;
    return session->opened;
}

void mqs_destroy_process_info(void *info)
{
    struct session *session = info;
    if (session->provider.state)
        provider_close(&session->provider);
    mq_facts_release(&session->provider.facts);
    free(session->provider.communicators);
    free(session->provider.operations);
    free(session->provider.placements);
    mq_names_release(&session->provider.names);
    free(session->sorted);
    free(session);
}

static int compare_placements(const void *left, const void *right)
{
    const struct mq_placement *a = left, *b = right;
    if (a->communicator != b->communicator)
        return a->communicator < b->communicator ? -1 : 1;
    if (a->queue != b->queue)
        return a->queue - b->queue;
    if (a->order != b->order)
        return a->order < b->order ? -1 : 1;
    return (a->operation > b->operation) - (a->operation < b->operation);
}

static void sort_placements(struct mq_placement *placements, size_t count)
{
    size_t in_order = 1;
    while (in_order < count && compare_placements(&placements[in_order - 1], &placements[in_order]) < 0)
        in_order++;
    if (in_order < count)
        qsort(placements, count, sizeof *placements, compare_placements);
}

static size_t queue_number(const struct mq_placement *placement)
{
    return (size_t)placement->communicator * MQS_QUEUES + placement->queue;
}

/* A pool mixes the queues, but mostly holds each in order. So they are first dealt out, which is linear. */
static bool sort_by_queue(struct mq_provider *provider)
{
    size_t count = provider->operation_count, queues = 0;
    for (size_t i = 0; i < count; i++)
        if (queue_number(&provider->placements[i]) >= queues)
            queues = queue_number(&provider->placements[i]) + 1;
    uint32_t *next = calloc(queues + 1, sizeof *next); /* Where each queue's next placement goes. */
    struct mq_placement *dealt = next ? calloc(count + 1, sizeof *dealt) : NULL;
    if (!dealt) {
        free(next);
        return false;
    }
    for (size_t i = 0; i < count; i++)
        next[queue_number(&provider->placements[i]) + 1]++;
    for (size_t queue = 1; queue < queues; queue++)
        next[queue] += next[queue - 1];
    for (size_t i = 0; i < count; i++)
        dealt[next[queue_number(&provider->placements[i])]++] = provider->placements[i];
    for (size_t queue = 0, start = 0; queue < queues; start = next[queue++])
        sort_placements(dealt + start, next[queue] - start);
    free(next);
    free(provider->placements);
    provider->placements = dealt;
    provider->placement_capacity = count + 1;
    return true;
}

static bool sort_operations(struct session *session)
{
    if (!sort_by_queue(&session->provider))
        return false;
    const struct mq_placement *placements = session->provider.placements;
    size_t count = session->provider.operation_count;
    free(session->sorted);
    session->sorted = malloc((count + 1) * sizeof *session->sorted);
    for (size_t i = 0; session->sorted && i < count; i++)
        session->sorted[i] = placements[i].operation;
    return session->sorted != NULL;
}

int mqs_update_communicator_list(mqs_process *process)
{
    struct session *session = basic->get_process_info(process);
    struct mq_provider *provider = &session->provider;
    if (!is_readable(session))
        return session->opened;
    mq_facts_release(&provider->facts);
    provider->communicator_count = provider->operation_count = 0;
    session->next_operation = session->end_of_queue = 0;
    mq_start_reading(&provider->reader);
    provider->incomplete = NULL;
    session->operation = NULL;
    provider_read(provider);
    if (mq_exhausted(&provider->reader)) {
        provider->incomplete = "the structures are too large to be real: memory is probably corrupt";
        for (int queue = 0; queue < MQS_QUEUES; queue++)
            mq_mark_all(provider, queue, provider->incomplete);
    }
    if (sort_operations(session))
        return MQS_OK;
    provider->communicator_count = 0;
    return MQSX_NO_MEMORY;
}

static const struct mq_communicator *current(const struct session *session)
{
    const struct mq_provider *provider = &session->provider;
    return session->communicator < provider->communicator_count
               ? &provider->communicators[session->communicator]
               : NULL;
}

int mqs_setup_communicator_iterator(mqs_process *process)
{
    struct session *session = basic->get_process_info(process);
    session->communicator = 0;
    return current(session) ? MQS_OK : MQS_END_OF_LIST;
}

int mqs_next_communicator(mqs_process *process)
{
    struct session *session = basic->get_process_info(process);
    session->communicator++;
    return current(session) ? MQS_OK : MQS_END_OF_LIST;
}

int mqs_get_communicator(mqs_process *process, mqs_communicator *communicator)
{
    const struct session *session = basic->get_process_info(process);
    if (!current(session))
        return MQS_END_OF_LIST;
    mq_standard_communicator(&session->provider.facts, current(session)->facts, communicator);
    return MQS_OK;
}

int mqs_get_comm_group(mqs_process *process, int *world_ranks)
{
    const struct session *session = basic->get_process_info(process);
    return current(session) &&
                   mq_standard_group(&session->provider.facts, current(session)->facts, world_ranks)
               ? MQS_OK
               : MQS_NO_INFORMATION;
}

/* The first placement that is not before this queue of the current communicator. */
static size_t start_of(const struct session *session, int queue)
{
    const struct mq_placement start = {INT64_MIN, 0, (uint32_t)session->communicator, (uint32_t)queue};
    size_t low = 0, high = session->provider.operation_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (compare_placements(&session->provider.placements[middle], &start) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int mqs_setup_operation_iterator(mqs_process *process, int queue)
{
    struct session *session = basic->get_process_info(process);
    if (!current(session) || queue < 0 || queue >= MQS_QUEUES || current(session)->unknown[queue])
        return MQS_NO_INFORMATION;
    session->queue = queue;
    session->next_operation = start_of(session, queue);
    session->end_of_queue = start_of(session, queue + 1);
    return MQS_OK;
}

/* An error is the only way that MQS has to say that a list is not whole. */
static int ending_of_queue(const struct session *session)
{
    return current(session) && current(session)->incomplete[session->queue] ? MQSX_LAYOUT : MQS_END_OF_LIST;
}

int mqs_next_operation(mqs_process *process, mqs_operation *operation)
{
    struct session *session = basic->get_process_info(process);
    const struct mq_provider *provider = &session->provider;
    if (session->next_operation >= session->end_of_queue)
        return ending_of_queue(session);
    session->operation = &provider->operations[session->sorted[session->next_operation++]];
    mq_standard_operation(session->operation, &provider->names, session->queue, operation);
    return MQS_OK;
}

int mqsx_get_queue(mqs_process *process, size_t operation_size, int queue, mqsx_queue *result)
{
    const struct session *session = basic->get_process_info(process);
    const struct mq_provider *provider = &session->provider;
    if (operation_size != sizeof(struct mq_operation))
        return MQSX_UNSUPPORTED;
    int code = mqs_setup_operation_iterator(process, queue);
    if (code != MQS_OK)
        return code;
    *result = (mqsx_queue){provider->operations, session->sorted + session->next_operation,
                           session->end_of_queue - session->next_operation,
                           (const char *const *)provider->names.texts, provider->names.count};
    return ending_of_queue(session);
}

static void replay(const struct mq_facts *facts, struct mq_span span, mqsx_sink *sink, void *context)
{
    for (size_t index = span.first; index < span.end;) {
        mqsx_fact fact;
        index = mq_facts_get(facts, index, &fact);
        sink(context, &fact);
    }
}

static void tell_reasons(const char *key, const char *const *names, const char *const *reasons, int count,
                         mqsx_sink *sink, void *context)
{
    sink(context, &(mqsx_fact){key, MQSX_OBJECT, 0, NULL});
    for (int i = 0; i < count; i++)
        if (reasons[i])
            sink(context, &(mqsx_fact){names[i], MQSX_TEXT, 0, reasons[i]});
    sink(context, &(mqsx_fact){NULL, MQSX_END, 0, NULL});
}

/* The answer goes on a tape of its own, so that it needs no room on the snapshot's. */
static bool answer(struct mq_provider *provider, const mqsx_question *question, mqsx_sink *sink,
                   void *context)
{
    struct mq_facts snapshot = provider->facts;
    provider->facts = (struct mq_facts){0};
    bool answered = provider_answer(provider, question) && !provider->facts.full;
    if (answered)
        replay(&provider->facts, (struct mq_span){0, provider->facts.count}, sink, context);
    mq_facts_release(&provider->facts);
    provider->facts = snapshot;
    return answered;
}

int mqsx_describe(mqs_process *process, int version, const mqsx_question *question, mqsx_sink *sink,
                  void *context)
{
    struct session *session = basic->get_process_info(process);
    struct mq_provider *provider = &session->provider;
    const struct mq_communicator *communicator = current(session);
    if (version != MQSX_VERSION || !memchr(question->subject, 0, sizeof question->subject))
        return MQS_NO_INFORMATION;
    if (strcmp(question->subject, "operation") == 0 && session->operation) {
        for (int i = 0; i < MQ_COLUMNS; i++)
            mq_tell_field(&mq_columns[i], session->operation, (const char *const *)provider->names.texts,
                          sink, context);
    } else if (strcmp(question->subject, "found") == 0) {
        for (const mqsx_found *found = provider->found; found < provider->found + provider->found_count;
             found++)
            sink(context, &(mqsx_fact){found->name, MQSX_UNSIGNED, (int64_t)found->value, NULL});
    } else if (strcmp(question->subject, "communicator") == 0 && communicator) {
        replay(&provider->facts, communicator->facts, sink, context);
        tell_reasons("unknown", queue_names, communicator->unknown, MQS_QUEUES, sink, context);
        tell_reasons("incomplete", queue_names, communicator->incomplete, MQS_QUEUES, sink, context);
    } else if (!provider->state || !answer(provider, question, sink, context)) {
        return MQS_NO_INFORMATION;
    } else if (strcmp(question->subject, "process") == 0) {
        tell_reasons("incomplete", (const char *const[]){"communicators"}, &provider->incomplete, 1, sink,
                     context);
    }
    return MQS_OK;
}
