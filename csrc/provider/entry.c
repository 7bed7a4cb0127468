/* The MQS entry points and the extension, over the snapshot that a provider reads. */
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
    int opened; /* What `provider_open` returned. */
    size_t communicator, next_operation;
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
    session->provider.reader = (struct mq_reader){
        process, image, info->callbacks, callbacks, sizes->pointer_size == 4 ? 4 : 8, 0, 0};
    session->opened = MQS_NO_INFORMATION;
    basic->put_process_info(process, session);
    return MQS_OK;
}

int mqs_process_has_queues(mqs_process *process, char **message)
{
    struct session *session = basic->get_process_info(process);
    if (session->provider.state)
        provider_close(&session->provider);
    session->provider.state = NULL;
    session->provider.reader.reads = 0;
    session->opened = provider_open(&session->provider);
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
    free(session);
}

static int compare_operations(const void *left, const void *right)
{
    const struct mq_operation *a = left, *b = right;
    if (a->communicator != b->communicator)
        return a->communicator < b->communicator ? -1 : 1;
    if (a->queue != b->queue)
        return a->queue - b->queue;
    if (a->order != b->order)
        return a->order < b->order ? -1 : 1;
    return (a->facts.first > b->facts.first) - (a->facts.first < b->facts.first);
}

int mqs_update_communicator_list(mqs_process *process)
{
    struct session *session = basic->get_process_info(process);
    struct mq_provider *provider = &session->provider;
    if (session->opened != MQS_OK)
        return session->opened;
    mq_facts_release(&provider->facts);
    provider->communicator_count = provider->operation_count = provider->reader.reads = 0;
    provider->incomplete = NULL;
    session->operation = NULL;
    provider_read(provider);
    if (mq_exhausted(&provider->reader)) {
        provider->incomplete = "the structures are too large to be real: memory is probably corrupt";
        for (int queue = 0; queue < MQS_QUEUES; queue++)
            mq_mark_all(provider, queue, provider->incomplete);
    }
    if (provider->operation_count)
        qsort(provider->operations, provider->operation_count, sizeof *provider->operations,
              compare_operations);
    return MQS_OK;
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

int mqs_setup_operation_iterator(mqs_process *process, int queue)
{
    struct session *session = basic->get_process_info(process);
    if (!current(session) || queue < 0 || queue >= MQS_QUEUES || current(session)->unknown[queue])
        return MQS_NO_INFORMATION;
    const struct mq_operation start = {{0, 0}, session->communicator, queue, INT64_MIN};
    size_t low = 0, high = session->provider.operation_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (compare_operations(&session->provider.operations[middle], &start) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    session->queue = queue;
    session->next_operation = low;
    return MQS_OK;
}

int mqs_next_operation(mqs_process *process, mqs_operation *operation)
{
    struct session *session = basic->get_process_info(process);
    const struct mq_provider *provider = &session->provider;
    const struct mq_operation *next = session->next_operation < provider->operation_count
                                          ? &provider->operations[session->next_operation]
                                          : NULL;
    if (!next || next->communicator != session->communicator || next->queue != session->queue) {
        /* An error is the only way that MQS has to say that a list is not whole. */
        return current(session) && current(session)->incomplete[session->queue] ? MQSX_LAYOUT
                                                                                : MQS_END_OF_LIST;
    }
    session->operation = next;
    session->next_operation++;
    mq_standard_operation(&provider->facts, next->facts, next->queue, operation);
    return MQS_OK;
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
        replay(&provider->facts, session->operation->facts, sink, context);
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
