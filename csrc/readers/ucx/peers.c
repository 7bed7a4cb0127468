/* A send's tag names its sender. Its destination is the process in whose ompi_proc_t its endpoint is kept. */
#include "../openmpi/communicators.h"
#include "../openmpi/groups.h"
#include "pml.h"
#include <stdlib.h>

/* The endpoints of Open MPI's components are the last members, but for some padding. */
static struct ucx_endpoint *endpoint_in(const struct pml *pml, uint64_t proc)
{
    const struct ompi *ompi = &pml->ompi;
    int end = ompi->classes[CLASS_PROC].size;
    for (int offset = ompi->classes[CLASS_LIST_ITEM].size; offset < end; offset += ompi->reader->word) {
        struct ucx_endpoint *endpoint = ucx_find_endpoint(pml->worker, ompi_word(ompi, proc, offset));
        if (endpoint)
            return endpoint;
    }
    return NULL;
}

/* Returns how many endpoints it found the peers of. */
static size_t find_in_group(struct pml *pml, uint64_t group)
{
    const struct ompi *ompi = &pml->ompi;
    size_t found = 0;
    int32_t size = ompi_group_size(ompi, group);
    for (int32_t rank = 0; rank < size && !mq_exhausted(ompi->reader); rank++) {
        uint64_t proc = ompi_group_proc(ompi, group, rank);
        struct ucx_endpoint *endpoint = proc ? endpoint_in(pml, proc) : NULL;
        if (!endpoint || pml->peers[endpoint - pml->worker->endpoints].proc)
            continue;
        pml->peers[endpoint - pml->worker->endpoints] = (struct pml_peer){proc, group, rank};
        int32_t world_rank = ompi_world_rank(ompi, group, rank);
        if (world_rank >= 0)
            endpoint->world_rank = world_rank;
        found++;
    }
    return found;
}

bool pml_find_peers(struct pml *pml)
{
    const struct ompi *ompi = &pml->ompi;
    size_t left = pml->worker->endpoint_count;
    pml->peers = calloc(left + 1, sizeof *pml->peers);
    uint64_t last_group = 0; /* Duplicates share their group. */
    for (int32_t context = 0; pml->peers && left && context < pml->contexts.count; context++) {
        uint64_t comm = ompi_communicator_at(&pml->contexts, context);
        uint64_t group = comm ? ompi_word(ompi, comm, ompi->comm.remote_group) : last_group;
        if (group != last_group)
            left -= find_in_group(pml, group);
        last_group = group;
    }
    return pml->peers;
}

int32_t pml_rank_of(const struct pml *pml, uint64_t comm, const struct ucx_endpoint *endpoint)
{
    const struct ompi *ompi = &pml->ompi;
    struct pml_peer *peer = &pml->peers[endpoint - pml->worker->endpoints];
    uint64_t group = ompi_word(ompi, comm, ompi->comm.remote_group);
    if (!peer->proc)
        return -1;
    if (peer->group == group)
        return peer->rank;
    int32_t size = ompi_group_size(ompi, group);
    for (int32_t rank = 0; rank < size && !mq_exhausted(ompi->reader); rank++) {
        bool is_ours = endpoint->world_rank >= 0;
        if (is_ours ? ompi_world_rank(ompi, group, rank) == endpoint->world_rank
                    : ompi_group_proc(ompi, group, rank) == peer->proc) {
            *peer = (struct pml_peer){peer->proc, group, rank};
            return rank;
        }
    }
    return -1;
}

uint64_t pml_only_communicator_with(const struct pml *pml, const struct ucx_endpoint *endpoint)
{
    uint64_t found = 0;
    for (int32_t context = 0; context < pml->contexts.count && !mq_exhausted(pml->ompi.reader); context++) {
        uint64_t comm = ompi_communicator_at(&pml->contexts, context);
        if (!comm || pml_rank_of(pml, comm, endpoint) < 0)
            continue;
        if (found)
            return 0;
        found = comm;
    }
    return found;
}

/* Before version 6 the PML has only communicators whose ranks have agreed on a context id. */
static bool is_unagreed(const struct ompi *ompi, uint64_t comm)
{
    return ompi->major >= 6 && !(ompi_int(ompi, comm, ompi->comm.flags) & OMPI_COMM_GLOBAL_INDEX);
}

bool pml_find_unagreed(struct pml *pml)
{
    if (pml->ompi.major < 6)
        return true;
    pml->unagreed = calloc((size_t)pml->contexts.count, sizeof *pml->unagreed);
    for (int32_t context = 0; pml->unagreed && context < pml->contexts.count; context++) {
        uint64_t comm = ompi_communicator_at(&pml->contexts, context);
        if (comm && is_unagreed(&pml->ompi, comm))
            pml->unagreed[pml->unagreed_count++] = comm;
    }
    return pml->unagreed;
}

uint64_t pml_communicator_of_send(const struct pml *pml, const struct ucx_endpoint *endpoint, int64_t context,
                                  int32_t sender)
{
    const struct ompi *ompi = &pml->ompi;
    /* A peer's id reads 0 until it is looked up, but 0 is always MPI_COMM_WORLD's. */
    for (size_t i = 0; context && i < pml->unagreed_count && !mq_exhausted(ompi->reader); i++) {
        uint64_t comm = pml->unagreed[i], ids = ompi_word(ompi, comm, ompi->comm.peer_indices);
        if (!ids || ompi_int(ompi, comm, ompi->comm.rank) != sender)
            continue;
        int32_t rank = pml_rank_of(pml, comm, endpoint);
        if (rank >= 0 && ompi_int(ompi, ids, 4 * rank) == context)
            return comm;
    }
    uint64_t comm = ompi_communicator_at(&pml->contexts, context);
    return comm && !is_unagreed(ompi, comm) ? comm : 0;
}
