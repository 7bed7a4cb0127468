/* What UCX says about the process as a whole. */
#include "ucx.h"

static void put_lane(const struct ucx_endpoint *endpoint, const struct ucx_lane *lane, struct mq_facts *facts)
{
    mq_put_item_object(facts);
    if (endpoint->world_rank >= 0)
        mq_put_number(facts, MQ_FIELD(transport, world_peer), endpoint->world_rank);
    if (lane->interface) {
        mq_put_text(facts, MQ_FIELD(transport, name), lane->interface->transport);
        mq_put_text(facts, MQ_FIELD(transport, device), lane->interface->device);
    }
    if (endpoint->failed)
        mq_put_choice(facts, MQ_FIELD(transport, state), MQ_CONNECTION_FAILED);
    else if (lane->connecting || lane->interface)
        mq_put_choice(facts, MQ_FIELD(transport, state), lane->connecting ? MQ_CONNECTING : MQ_CONNECTED);
    if (lane->queued != MQ_UNKNOWN_WIDE)
        mq_put_unsigned(facts, MQ_FIELD(transport, queued), lane->queued);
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
                put_lane(endpoint, lane, facts);
        }
    }
    mq_put_end(facts);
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
    if (!only_ucx || !ucx->transit_is_known)
        return;
    mq_put_object(facts, MQ_FIELD(process, transit));
    mq_put_unsigned(facts, MQ_FIELD(transit, unsent), ucx->unsent);
    mq_put_unsigned(facts, MQ_FIELD(transit, unread), ucx->unread);
    mq_put_unsigned(facts, MQ_FIELD(transit, arrivals), ucx->arrivals & exact_in_json);
    mq_put_end(facts);
}
