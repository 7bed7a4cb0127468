/* libfabric knows a peer by an address, which the MTL keeps with the peer's ompi_proc_t. */
#include "../openmpi/communicators.h"
#include "../openmpi/groups.h"
#include "cm.h"
#include <stdlib.h>

/* The endpoints of Open MPI's components are the last members of a process, but for some padding. */
static bool find_address(const struct ompi *ompi, uint64_t proc, uint64_t *address)
{
    int list_item = ompi->classes[CLASS_LIST_ITEM].size;
    for (int offset = ompi->classes[CLASS_PROC].size - 8; offset >= list_item; offset -= 8) {
        uint64_t endpoint = ompi_word(ompi, proc, offset);
        if (endpoint % 8 == 0 && ompi_is(ompi, endpoint, CLASS_OFI_ENDPOINT)) {
            *address = ompi_word(ompi, endpoint, list_item + 8);
            return true;
        }
    }
    return false;
}

static bool add_members(struct cm *cm, uint64_t group, bool only_foreign)
{
    const struct ompi *ompi = &cm->ompi;
    int32_t size = ompi_group_size(ompi, group);
    for (int32_t rank = 0; rank < size && !mq_exhausted(ompi->reader); rank++) {
        struct cm_peer peer = {.proc = ompi_group_proc(ompi, group, rank)};
        int32_t world_rank = peer.proc ? ompi_world_rank(ompi, group, rank) : OMPI_UNREADABLE;
        if (!peer.proc || (only_foreign && world_rank >= 0) || !find_address(ompi, peer.proc, &peer.address))
            continue;
        peer.world_rank = world_rank >= 0 ? world_rank : MQ_UNKNOWN_SMALL;
        struct cm_peer *all =
            mq_grow(cm->peers, cm->peer_count, &cm->peer_capacity, sizeof *all, MQSX_MAX_RANKS);
        if (!all)
            return false;
        cm->peers = all;
        all[cm->peer_count++] = peer;
    }
    return true;
}

static int by_address(const void *left, const void *right)
{
    uint64_t a = ((const struct cm_peer *)left)->address, b = ((const struct cm_peer *)right)->address;
    return (a > b) - (a < b);
}

/* A large job makes its processes as they are needed, and then only the group that needed one points to it.
 */
bool cm_find_peers(struct cm *cm)
{
    const struct ompi *ompi = &cm->ompi;
    uint64_t last_group = 0; /* Duplicates share their group. */
    bool has_world = false;
    for (int32_t context = 0; context < cm->contexts.count && !mq_exhausted(ompi->reader); context++) {
        uint64_t comm = ompi_communicator_at(&cm->contexts, context);
        uint64_t group = comm ? ompi_word(ompi, comm, ompi->comm.remote_group) : last_group;
        if (group != last_group && !add_members(cm, group, has_world))
            return false;
        has_world |= comm == ompi->world && cm->peer_count == (size_t)ompi->world_size;
        last_group = group;
    }
    if (cm->peer_count)
        qsort(cm->peers, cm->peer_count, sizeof *cm->peers, by_address);
    return true;
}

const struct cm_peer *cm_peer_at(const struct cm *cm, uint64_t address)
{
    struct cm_peer key = {.address = address & UINT64_MAX >> cm->settings.receive_context_bits};
    if (address == OFI_NO_ADDRESS || !cm->peer_count)
        return NULL;
    return bsearch(&key, cm->peers, cm->peer_count, sizeof key, by_address);
}

static int32_t rank_of(const struct cm *cm, uint64_t comm, const struct cm_peer *peer)
{
    const struct ompi *ompi = &cm->ompi;
    uint64_t group = ompi_word(ompi, comm, ompi->comm.remote_group);
    int32_t size = ompi_group_size(ompi, group);
    for (int32_t rank = 0; rank < size && !mq_exhausted(ompi->reader); rank++)
        if (peer->world_rank >= 0 ? ompi_world_rank(ompi, group, rank) == peer->world_rank
                                  : ompi_group_proc(ompi, group, rank) == peer->proc)
            return rank;
    return -1;
}

bool cm_set_peer(const struct cm *cm, uint64_t comm, int32_t rank, struct mq_operation *operation)
{
    return ompi_read_peer(&cm->ompi, comm, rank, &operation->peer, &operation->world_peer);
}

/* The merge finds the rank in the communicator from a world rank, with no search for each operation. */
bool cm_set_peer_at(const struct cm *cm, uint64_t comm, uint64_t address, struct mq_operation *operation)
{
    const struct cm_peer *peer = cm_peer_at(cm, address);
    if (!peer)
        return false;
    operation->world_peer = peer->world_rank;
    int32_t rank = peer->world_rank < 0 ? rank_of(cm, comm, peer) : -1;
    if (rank >= 0)
        operation->peer = rank;
    return peer->world_rank >= 0 || rank >= 0;
}

/* The ranks of one from MPI_Comm_create_from_group have not agreed on a context id. */
static bool is_unagreed(const struct ompi *ompi, uint64_t comm)
{
    return ompi->major >= 5 && !(ompi_int(ompi, comm, ompi->comm.flags) & OMPI_COMM_GLOBAL_INDEX);
}

/* The MTL then has each peer's id, with two bits above it that are clear once it is known. */
static bool may_have_context(const struct cm *cm, uint64_t comm, const struct cm_peer *peer, int64_t context)
{
    const struct ompi *ompi = &cm->ompi;
    uint64_t record = ompi_word(ompi, comm, ompi->comm.collectives - 8);
    uint64_t ids = ompi_word(ompi, record, ompi->classes[CLASS_OBJECT].size);
    int32_t size = ompi_group_size(ompi, ompi_word(ompi, comm, ompi->comm.remote_group));
    int32_t only = peer ? rank_of(cm, comm, peer) : -1;
    for (int32_t rank = 0; rank < size && !mq_exhausted(ompi->reader); rank++)
        if ((!peer || rank == only) && ompi_int(ompi, ids, 4 * rank) == context)
            return true;
    return false;
}

uint64_t cm_communicator_of_send(const struct cm *cm, int64_t context, const struct cm_peer *peer)
{
    const struct ompi *ompi = &cm->ompi;
    uint64_t found = ompi_communicator_at(&cm->contexts, context);
    if (found && (is_unagreed(ompi, found) || (peer && rank_of(cm, found, peer) < 0)))
        found = 0;
    for (int32_t own = 0; ompi->major >= 5 && own < cm->contexts.count && !mq_exhausted(ompi->reader);
         own++) {
        uint64_t comm = ompi_communicator_at(&cm->contexts, own);
        if (!comm || !is_unagreed(ompi, comm) || !may_have_context(cm, comm, peer, context))
            continue;
        if (found)
            return 0;
        found = comm;
    }
    return found;
}
