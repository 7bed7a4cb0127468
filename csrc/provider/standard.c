#include "standard.h"
#include <stdio.h>
#include <string.h>

static bool find(const struct mq_facts *facts, struct mq_span span, const char *key, mqsx_fact *fact)
{
    size_t index = mq_facts_find(facts, span, key);
    return index < span.end && mq_facts_get(facts, index, fact);
}

/* The text "any", like an absent number, is -1 in MQS. */
static mqs_word number(const struct mq_facts *facts, struct mq_span span, const char *key, mqs_word absent)
{
    mqsx_fact fact;
    if (!find(facts, span, key, &fact))
        return absent;
    return fact.text ? -1 : (mqs_word)fact.number;
}

static const char *text(const struct mq_facts *facts, struct mq_span span, const char *key)
{
    mqsx_fact fact;
    return find(facts, span, key, &fact) && fact.text ? fact.text : "";
}

void mq_standard_communicator(const struct mq_facts *facts, struct mq_span span,
                              mqs_communicator *communicator)
{
    communicator->unique_id = (mqs_address)number(facts, span, "id", 0);
    communicator->rank = number(facts, span, "rank", -1);
    communicator->size = number(facts, span, "size", 0);
    (void)snprintf(communicator->name, sizeof communicator->name, "%s", text(facts, span, "name"));
}

bool mq_standard_group(const struct mq_facts *facts, struct mq_span span, int *world_ranks)
{
    enum { FACTS_IN_A_TRIPLE = 5 };
    mqs_word size = number(facts, span, "size", 0), filled = 0;
    for (size_t index = mq_facts_find(facts, span, "group") + 1; index + FACTS_IN_A_TRIPLE < span.end;
         index += FACTS_IN_A_TRIPLE) {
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

void mq_standard_operation(const struct mq_facts *facts, struct mq_span span, int queue,
                           mqs_operation *operation)
{
    const char *state = text(facts, span, "state");
    operation->status = strcmp(state, "matched") == 0              ? MQS_MATCHED
                        : !*state || strcmp(state, "pending") == 0 ? MQS_PENDING
                                                                   : MQS_COMPLETE;
    operation->peer = number(facts, span, "peer", -1);
    operation->world_peer = number(facts, span, "world_peer", -1);
    operation->tag_is_wild = *text(facts, span, "tag") != '\0';
    operation->tag = number(facts, span, "tag", -1);
    operation->length = number(facts, span, "bytes", -1);
    operation->system_buffer = queue == MQS_UNEXPECTED;
    operation->buffer = (mqs_address)number(facts, span, "buffer", 0);
    operation->actual_peer = number(facts, span, "actual_peer", operation->peer);
    operation->actual_world_peer = number(facts, span, "actual_world_peer", operation->world_peer);
    operation->actual_tag = number(facts, span, "actual_tag", operation->tag);
    operation->actual_length = number(facts, span, "actual_bytes", operation->length);
    memset(operation->text, 0, sizeof operation->text);
    int line = 0;
    (void)snprintf(operation->text[line++], MQS_NAME_SIZE, "State: %.16s%s", *state ? state : "unknown",
                   number(facts, span, "probe", 0) ? " (probe)" : "");
    const char *datatype = text(facts, span, "datatype"), *collective = text(facts, span, "collective");
    if (*datatype)
        (void)snprintf(operation->text[line++], MQS_NAME_SIZE, "Data: %ld x %.32s",
                       number(facts, span, "count", 0), datatype);
    if (*collective)
        (void)snprintf(operation->text[line], MQS_NAME_SIZE, "Part of: %.48s", collective);
}
