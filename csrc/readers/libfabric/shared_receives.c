/* The shared receive context: that of shm and efa from 1.19 on, and that of rxm from 2.0 on. */
#include "providers.h"

/* Offsets in the context. */
enum { ITSELF = 8, COMPLETION_QUEUE = 144, POSTED_SO_FAR = 152, WILDCARDS = 176, RECEIVES_BY_SENDER = 8400 };
enum { UNEXPECTED_FROM_ANYONE = 16624, SENDERS_OF_UNEXPECTED = 16640, UNEXPECTED_BY_SENDER = 16656 };
enum { RECEIVES_ITEM = 16, SENDER_ITEM = 56, SENDER_TAGGED_LIST = 32 };
/* Offsets in an entry. Its pieces follow it. */
enum { ADDRESS = 24, SIZE = 32, TAG = 40, DATA = 48, FLAGS = 56, CONTEXT = 64, PIECE_COUNT = 72 };
enum { PROVIDERS_RECORD = 88, PIECES = 104, NUMBER = 112, IGNORED = 120, ENTRY_SIZE = 136 };

struct describer {
    ofi_describer *describe;
};

static bool load_entry(const struct ofi_reading *reading, uint64_t entry, struct ofi_operation *operation)
{
    operation->address = ofi_word(reading, entry, ADDRESS);
    operation->tag = ofi_word(reading, entry, TAG);
    return ofi_word(reading, entry, PIECES) == entry + ENTRY_SIZE &&
           (ofi_word(reading, entry, FLAGS) & OFI_TAGGED);
}

static bool visit_receive(struct ofi_reading *reading, uint64_t entry, void *address)
{
    struct ofi_operation receive = OFI_BLANK_OPERATION(MQS_RECEIVES);
    if (!load_entry(reading, entry, &receive) || receive.address != *(const uint64_t *)address)
        return false;
    receive.context = ofi_word(reading, entry, CONTEXT);
    receive.ignored = ofi_word(reading, entry, IGNORED);
    receive.order = (int64_t)((ofi_word(reading, entry, NUMBER) + 1) & INT64_MAX);
    receive.bytes = ofi_capacity(reading, entry + ENTRY_SIZE, ofi_word(reading, entry, PIECE_COUNT));
    return ofi_add_operation(reading, &receive);
}

static bool visit_message(struct ofi_reading *reading, uint64_t entry, void *context)
{
    const struct describer *describer = context;
    struct ofi_operation message = OFI_BLANK_OPERATION(MQS_UNEXPECTED);
    if (!load_entry(reading, entry, &message))
        return false;
    message.bytes = ofi_word(reading, entry, SIZE);
    message.has_data = ofi_word(reading, entry, FLAGS) & OFI_REMOTE_DATA;
    message.data = ofi_word(reading, entry, DATA);
    if (describer->describe &&
        !describer->describe(reading, ofi_word(reading, entry, PROVIDERS_RECORD), &message))
        return false;
    return ofi_add_operation(reading, &message);
}

static bool visit_sender(struct ofi_reading *reading, uint64_t sender, void *context)
{
    if (!ofi_walk_single_list(reading, sender + SENDER_TAGGED_LIST, visit_message, context))
        ofi_mark_torn(reading, MQS_UNEXPECTED);
    return true;
}

/* A domain points to the context of its latest endpoint. The completion queue tells whether that is ours. */
static uint64_t find_context(const struct ofi_reading *reading)
{
    uint64_t domain = ofi_word(reading, reading->endpoint, OFI_ENDPOINT_DOMAIN);
    uint64_t context = ofi_word(reading, domain, OFI_DOMAIN_SHARED_RECEIVES);
    uint64_t queue = ofi_word(reading, reading->endpoint, OFI_ENDPOINT_RECEIVE_QUEUE);
    bool is_ours = ofi_is(reading, context, OFI_SHARED_RECEIVES) &&
                   ofi_word(reading, context, ITSELF) == context &&
                   ofi_word(reading, context, COMPLETION_QUEUE) == queue &&
                   ofi_array_item_size(reading, context + RECEIVES_BY_SENDER) == RECEIVES_ITEM &&
                   ofi_array_item_size(reading, context + UNEXPECTED_BY_SENDER) == SENDER_ITEM;
    return is_ours ? context : 0;
}

bool ofi_read_shared_receives(struct ofi_reading *reading, ofi_describer *describe)
{
    uint64_t context = find_context(reading), anyone = OFI_NO_ADDRESS;
    struct describer describer = {describe};
    if (!context)
        return false;
    reading->ofi->has_receives = true;
    reading->ofi->progress += ofi_word(reading, context, POSTED_SO_FAR);
    if (!ofi_walk_single_list(reading, context + WILDCARDS, visit_receive, &anyone))
        ofi_mark_torn(reading, MQS_RECEIVES);
    if (!ofi_walk_by_address(reading, context + RECEIVES_BY_SENDER, 0, visit_receive))
        ofi_mark_torn(reading, MQS_RECEIVES);
    if (!ofi_walk_double_list(reading, context + UNEXPECTED_FROM_ANYONE, visit_message, &describer))
        ofi_mark_torn(reading, MQS_UNEXPECTED);
    if (!ofi_walk_double_list(reading, context + SENDERS_OF_UNEXPECTED, visit_sender, &describer))
        ofi_mark_torn(reading, MQS_UNEXPECTED);
    return true;
}
