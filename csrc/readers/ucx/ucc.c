/* UCC runs collectives on workers of its own. Its tag ends with 3 bits for the scope, 3 for the scope's id,
 * 24 for the sender and 16 for the team, whose id Open MPI makes the communicator's context id. */
#include "../openmpi/communicators.h"
#include "pml.h"

enum { TEAM_BITS = 0x7fff, GIVEN_ID = 0x8000, SENDER_BITS = 0xffffff, SCOPE_BITS = 0x3f };

static const char unattributed[] =
    "UCC holds messages of collectives that belong to no known communicator; to "
    "see them, run with `--mca coll_ucc_enable 0`";

/* Only in the scope of the whole team are senders numbered as in the communicator. */
static bool read_sender(const struct pml *pml, uint64_t comm, const struct ucx_operation *operation,
                        struct mq_operation *record)
{
    const struct ompi *ompi = &pml->ompi;
    int32_t sender = (int32_t)(operation->tag >> 16 & SENDER_BITS);
    if (operation->tag >> 40 & SCOPE_BITS)
        return true;
    if (operation->queue == MQS_SENDS)
        return sender == ompi_int(ompi, comm, ompi->comm.rank);
    return ompi_read_peer(ompi, comm, sender, &record->peer, &record->world_peer);
}

void pml_add_ucc_operations(struct pml *pml, const struct ucx_worker *worker)
{
    for (size_t i = 0; i < worker->operation_count; i++) {
        const struct ucx_operation *operation = &worker->operations[i];
        struct mq_operation record = operation->record;
        bool has_team = operation->has_tag && operation->mask == UINT64_MAX && (operation->tag & GIVEN_ID);
        uint64_t comm =
            has_team ? ompi_communicator_at(&pml->contexts, (int64_t)(operation->tag & TEAM_BITS)) : 0;
        if (!comm || !read_sender(pml, comm, operation, &record)) {
            pml_mark(pml, operation, unattributed);
            continue;
        }
        record.internal = true;
        record.collective = mq_name(pml->ompi.provider, "UCC collective");
        record.request = MQ_UNKNOWN_WIDE; /* It is not one that the program holds. */
        pml_add(pml, comm, operation, &record);
    }
}
