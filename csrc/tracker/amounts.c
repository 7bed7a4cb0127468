#include "amounts.h"
#include "memory.h"

/* The amounts of all communicators together take at most this many bytes. */
enum { MOST_FOR_AMOUNTS = 4 << 20 };

static size_t held_for_amounts;

static size_t size_of_amounts(const struct mqt_communicator *comm)
{
    return 2 * (size_t)comm->peer_count * sizeof *comm->amounts;
}

struct mqt_amount *mqt_amounts_of(struct mqt_communicator *comm)
{
    if (!comm->amounts && held_for_amounts + size_of_amounts(comm) <= MOST_FOR_AMOUNTS) {
        comm->amounts = mqt_allocate(1, size_of_amounts(comm));
        held_for_amounts += comm->amounts ? size_of_amounts(comm) : 0;
    }
    return comm->amounts;
}

void mqt_release_counts(struct mqt_communicator *comm)
{
    held_for_amounts -= comm->amounts ? size_of_amounts(comm) : 0;
    mqt_release(comm->amounts, size_of_amounts(comm));
    mqt_release(mqt_pointer(comm->counts), 2 * sizeof(struct mqt_counts));
}
