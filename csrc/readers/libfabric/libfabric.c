#include "libfabric.h"
#include "providers.h"
#include <stdlib.h>

bool ofi_is_endpoint(struct mq_reader *reader, uint64_t endpoint)
{
    const struct ofi_reading reading = {.reader = reader, .endpoint = endpoint};
    char provider[OFI_NAME_SIZE], device[OFI_NAME_SIZE];
    if (reader->word != 8 || !ofi_is(&reading, endpoint, OFI_ENDPOINT))
        return false;
    ofi_read_names(&reading, endpoint, provider, device);
    return *provider || ofi_tcp_receives(&reading);
}

static int by_envelope(const void *left, const void *right)
{
    const struct ofi_operation *a = left, *b = right;
    if (a->queue != b->queue)
        return a->queue - b->queue;
    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    if (a->tag != b->tag)
        return a->tag < b->tag ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

static void find_last_alike(struct ofi *ofi)
{
    if (ofi->operation_count)
        qsort(ofi->operations, ofi->operation_count, sizeof *ofi->operations, by_envelope);
    for (size_t i = 0; i < ofi->operation_count && !ofi->incomplete[MQS_RECEIVES]; i++) {
        struct ofi_operation *operation = &ofi->operations[i];
        const struct ofi_operation *next = operation + 1;
        operation->is_last_alike = i + 1 == ofi->operation_count || next->queue != operation->queue ||
                                   next->address != operation->address || next->tag != operation->tag;
    }
}

void ofi_read(struct ofi *ofi, struct mq_reader *reader, uint64_t endpoint, uint64_t address_limit)
{
    struct ofi_reading reading = {ofi, reader, endpoint,
                                  address_limit < OFI_MAX_ADDRESSES ? address_limit : OFI_MAX_ADDRESSES};
    if (!ofi_is_endpoint(reader, endpoint))
        return;
    ofi_read_names(&reading, endpoint, ofi->provider, ofi->device);
    /* In a list of one, the links both ways lead to the head. */
    uint64_t links = ofi_word(&reading, endpoint, OFI_ENDPOINT_DOMAIN) + OFI_DOMAIN_SIBLINGS;
    ofi->has_siblings = ofi_word(&reading, links, 0) != ofi_word(&reading, links, 8);
    if (!ofi_read_rxm(&reading) && !ofi_read_shm(&reading) && !ofi_read_tcp(&reading))
        (void)ofi_read_shared_receives(&reading, NULL);
    find_last_alike(ofi);
}

void ofi_release(struct ofi *ofi)
{
    free(ofi->operations);
    free(ofi->connections);
    *ofi = (struct ofi){0};
}

uint64_t ofi_transfer_of_envelope(int32_t destination, int32_t tag)
{
    const uint64_t above_addresses = (uint64_t)1 << 52; /* And still exact in JSON. */
    if (destination < 0 || destination >= OFI_MAX_ADDRESSES)
        return MQ_UNKNOWN_WIDE;
    return above_addresses | (uint64_t)destination << 32 | (uint32_t)tag;
}

static void put_connection(const struct ofi *ofi, const struct ofi_connection *connection,
                           struct mq_facts *facts)
{
    mq_put_item_object(facts);
    if (connection->world_rank >= 0)
        mq_put_number(facts, MQ_FIELD(transport, world_peer), connection->world_rank);
    mq_put_text(facts, MQ_FIELD(transport, name), ofi->provider);
    if (*ofi->device)
        mq_put_text(facts, MQ_FIELD(transport, device), ofi->device);
    mq_put_choice(facts, MQ_FIELD(transport, state), connection->state);
    if (connection->queued != MQ_UNKNOWN_WIDE)
        mq_put_unsigned(facts, MQ_FIELD(transport, queued), connection->queued);
    if (connection->socket >= 0) {
        mq_put_number(facts, MQ_FIELD(tcp, socket), connection->socket);
        mq_put_unsigned(facts, MQ_FIELD(transport, unsent_bytes), connection->unsent_bytes);
        mq_put_unsigned(facts, MQ_FIELD(transport, unread_bytes), connection->unread_bytes);
    }
    mq_put_end(facts);
}

void ofi_put_process(const struct ofi *ofi, bool is_ending, struct mq_facts *facts)
{
    const uint64_t exact_in_json = ((uint64_t)1 << 48) - 1;
    if (ofi->has_receives)
        mq_put_unsigned(facts, MQ_FIELD(process, progress), ofi->progress & exact_in_json);
    if (!ofi->has_connections)
        return;
    mq_put_list(facts, MQ_FIELD(process, transports));
    for (size_t i = 0; i < ofi->connection_count; i++) {
        const struct ofi_connection *connection = &ofi->connections[i];
        /* The ranks of another job may disconnect and end at any time. */
        if (connection->state != MQ_CONNECTION_FAILED || (!is_ending && connection->world_rank >= 0))
            put_connection(ofi, connection, facts);
    }
    mq_put_end(facts);
    mq_put_flag(facts, MQ_FIELD(tcp, backlog_only), true); /* No proof rests on their totals. */
    mq_put_list(facts, MQ_FIELD(tcp, sockets));
    for (size_t i = 0; i < ofi->connection_count; i++)
        if (ofi->connections[i].socket >= 0)
            mq_put_item_number(facts, ofi->connections[i].socket);
    mq_put_end(facts);
}
