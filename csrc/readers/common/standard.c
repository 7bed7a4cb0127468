#include "standard.h"
#include "operation.h"
#include <stdio.h>
#include <string.h>

static bool find(const struct mq_facts *facts, struct mq_span span, const char *key, mqsx_fact *fact)
{
    size_t index = mq_facts_find(facts, span, key);
    return index < span.end && mq_facts_get(facts, index, fact);
}

static mqs_word number(const struct mq_facts *facts, struct mq_span span, const char *key, mqs_word absent)
{
    mqsx_fact fact;
    if (!find(facts, span, key, &fact))
        return absent;
    return (mqs_word)fact.number;
}

static const char *text(const struct mq_facts *facts, struct mq_span span, const char *key)
{
    mqsx_fact fact;
    return find(facts, span, key, &fact) && fact.text ? fact.text : "";
}

void mq_standard_communicator(const struct mq_facts *facts, struct mq_span span,
                              mqs_communicator *communicator)
{
    communicator->unique_id = (mqs_address)number(facts, span, MQ_FIELD(communicator, id).key, 0);
    communicator->rank = number(facts, span, MQ_FIELD(communicator, rank).key, -1);
    communicator->size = number(facts, span, MQ_FIELD(communicator, size).key, 0);
    (void)snprintf(communicator->name, sizeof communicator->name, "%s",
                   text(facts, span, MQ_FIELD(communicator, name).key));
}

bool mq_standard_group(const struct mq_facts *facts, struct mq_span span, int *world_ranks)
{
    enum { FACTS_IN_A_TRIPLE = 5 };
    mqs_word size = number(facts, span, MQ_FIELD(communicator, size).key, 0), filled = 0;
    for (size_t index = mq_facts_find(facts, span, MQ_FIELD(communicator, group).key) + 1;
         index + FACTS_IN_A_TRIPLE < span.end; index += FACTS_IN_A_TRIPLE) {
        mqsx_fact opening, first, last, stride;
        mq_facts_get(facts, index, &opening);
        mq_facts_get(facts, index + 1, &first);
        mq_facts_get(facts, index + 2, &last);
        mq_facts_get(facts, index + 3, &stride);
        if (opening.kind != MQSX_LIST || !stride.number)
            break;
        for (int64_t i = 0; i <= (last.number - first.number) / stride.number && filled < size; i++)
            world_ranks[filled++] = (int)(first.number + i * stride.number);
    }
    return filled == size;
}

/* MQS says -1 for a wildcard. */
static mqs_word small(int32_t value, mqs_word unknown)
{
    if (value == MQ_ANY)
        return -1;
    return value == MQ_UNKNOWN_SMALL ? unknown : value;
}

static mqs_word wide(uint64_t value, mqs_word unknown)
{
    return value == MQ_UNKNOWN_WIDE ? unknown : (mqs_word)value;
}

void mq_standard_operation(const struct mq_operation *ours, const struct mq_names *names, int queue,
                           mqs_operation *operation)
{
    const char *state = mq_choice_text(MQ_TEXTS_OF(MQ_STATES), ours->state);
    operation->status = ours->state == MQ_STATE_MATCHED             ? MQS_MATCHED
                        : !state || ours->state == MQ_STATE_PENDING ? MQS_PENDING
                                                                    : MQS_COMPLETE;
    operation->peer = small(ours->peer, -1);
    operation->world_peer = small(ours->world_peer, -1);
    operation->tag_is_wild = ours->tag == MQ_ANY;
    operation->tag = small(ours->tag, -1);
    operation->length = wide(ours->bytes, -1);
    operation->system_buffer =
        ours->system_buffer == MQ_UNKNOWN ? queue == MQS_UNEXPECTED : ours->system_buffer;
    operation->buffer = (mqs_address)wide(ours->buffer, 0);
    operation->actual_peer = small(ours->actual_peer, operation->peer);
    operation->actual_world_peer = small(ours->actual_world_peer, operation->world_peer);
    operation->actual_tag = small(ours->actual_tag, operation->tag);
    operation->actual_length = wide(ours->actual_bytes, operation->length);
    memset(operation->text, 0, sizeof operation->text);
    int line = 0;
    (void)snprintf(operation->text[line++], MQS_NAME_SIZE, "State: %.16s%s", state ? state : "unknown",
                   ours->probe ? " (probe)" : "");
    if (ours->datatype)
        (void)snprintf(operation->text[line++], MQS_NAME_SIZE, "Data: %ld x %.32s", wide(ours->count, 0),
                       mq_names_text(names, ours->datatype));
    if (ours->collective)
        (void)snprintf(operation->text[line], MQS_NAME_SIZE, "Part of: %.48s",
                       mq_names_text(names, ours->collective));
}
