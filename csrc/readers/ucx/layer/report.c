/* What UCX says about the process as a whole. */
#include "ucx.h"
#include <string.h>

/* A connection that has failed keeps no lanes. If the worker has only one way out of the node, it was that.
 */
static void put_only_network(const struct ucx_worker *worker, struct mq_facts *facts)
{
    const struct ucx_interface *first = NULL;
    bool has_one_transport = true, has_one_device = true;
    for (size_t i = 0; i < worker->interface_count; i++) {
        const struct ucx_interface *each = &worker->interfaces[i];
        if (each->kind == UCX_SHARED_MEMORY || each->kind == UCX_SELF || each->kind == UCX_COPIER)
            continue;
        first = first ? first : each;
        has_one_transport &= strcmp(each->transport, first->transport) == 0;
        has_one_device &= strcmp(each->device, first->device) == 0;
    }
    if (first && has_one_transport)
        mq_put_text(facts, MQ_FIELD(transport, name), first->transport);
    if (first && has_one_device)
        mq_put_text(facts, MQ_FIELD(transport, device), first->device);
}

static void put_lane(const struct ucx_worker *worker, const struct ucx_endpoint *endpoint,
                     const struct ucx_lane *lane, struct mq_facts *facts)
{
    mq_put_item_object(facts);
    if (endpoint->world_rank >= 0)
        mq_put_number(facts, MQ_FIELD(transport, world_peer), endpoint->world_rank);
    if (lane->interface) {
        mq_put_text(facts, MQ_FIELD(transport, name), lane->interface->transport);
        mq_put_text(facts, MQ_FIELD(transport, device), lane->interface->device);
    } else if (endpoint->failed) {
        put_only_network(worker, facts);
    }
    if (endpoint->failed)
        mq_put_choice(facts, MQ_FIELD(transport, state), MQ_CONNECTION_FAILED);
    else if (lane->connecting || lane->interface)
        mq_put_choice(facts, MQ_FIELD(transport, state), lane->connecting ? MQ_CONNECTING : MQ_CONNECTED);
    if (lane->queued != MQ_UNKNOWN_WIDE)
        mq_put_unsigned(facts, MQ_FIELD(transport, queued), lane->queued);
    bool is_counted = lane->interface && lane->queued != MQ_UNKNOWN_WIDE;
    if (is_counted && (lane->interface->kind == UCX_UD || lane->interface->kind == UCX_RC))
        mq_put_unsigned(facts, MQ_FIELD(transport, unacknowledged), lane->unacknowledged);
    if (is_counted && lane->interface->kind == UCX_RC)
        mq_put_unsigned(facts, MQ_FIELD(transport, unconfirmed), lane->unconfirmed);
    if (lane->hidden)
        mq_put_flag(facts, MQ_FIELD(transport, hidden), true);
    if (lane->socket >= 0) {
        mq_put_number(facts, MQ_FIELD(tcp, socket), lane->socket);
        mq_put_unsigned(facts, MQ_FIELD(transport, unsent_bytes), lane->unsent_bytes);
        mq_put_unsigned(facts, MQ_FIELD(transport, unread_bytes), lane->unread_bytes);
    }
    mq_put_end(facts);
}

static void put_transports(const struct ucx_worker *worker, struct mq_facts *facts)
{
    mq_put_list(facts, MQ_FIELD(process, transports));
    for (size_t i = 0; i < worker->endpoint_count; i++) {
        const struct ucx_endpoint *endpoint = &worker->endpoints[i];
        for (size_t j = 0; j < endpoint->lane_count; j++) {
            const struct ucx_lane *lane = &endpoint->lanes[j];
            bool only_copies = lane->interface && lane->interface->kind == UCX_COPIER;
            if (lane->busy || !only_copies)
                put_lane(worker, endpoint, lane, facts);
        }
    }
    mq_put_end(facts);
}

/* Only one worker's lanes are listed, so nothing else could say which peers these concern. */
static bool has_unlisted_hidden_lane(const struct ucx *ucx, const struct ucx_worker *listed)
{
    for (const struct ucx_worker *worker = ucx->workers; worker < ucx->workers + ucx->worker_count; worker++)
        for (size_t i = 0; worker != listed && i < worker->endpoint_count; i++)
            if (worker->endpoints[i].lanes[0].hidden)
                return true;
    return false;
}

void ucx_put_process(const struct ucx *ucx, const struct ucx_worker *worker, bool only_ucx,
                     struct mq_facts *facts)
{
    const uint64_t exact_in_json = ((uint64_t)1 << 48) - 1;
    if (!worker || worker->refusal)
        return;
    mq_put_unsigned(facts, MQ_FIELD(process, progress), ucx->progress & exact_in_json);
    if (worker->has_all_endpoints)
        put_transports(worker, facts);
    mq_put_list(facts, MQ_FIELD(tcp, sockets));
    for (size_t i = 0; i < ucx->socket_count; i++)
        mq_put_item_number(facts, ucx->sockets[i]);
    mq_put_end(facts);
    if (!only_ucx || !ucx->transit_is_known || has_unlisted_hidden_lane(ucx, worker))
        return;
    mq_put_object(facts, MQ_FIELD(process, transit));
    mq_put_unsigned(facts, MQ_FIELD(transit, unsent), ucx->unsent);
    mq_put_unsigned(facts, MQ_FIELD(transit, unread), ucx->unread);
    mq_put_unsigned(facts, MQ_FIELD(transit, arrivals), ucx->arrivals & exact_in_json);
    if (ucx->transit_is_partial)
        mq_put_flag(facts, MQ_FIELD(transit, partial), true);
    mq_put_end(facts);
}
