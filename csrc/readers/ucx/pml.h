/* Open MPI's ucx PML: what its tags mean, whom its endpoints reach, and what its requests say. */
#ifndef MPIQUEUES_UCX_PML_H
#define MPIQUEUES_UCX_PML_H

#include "../openmpi/contexts.h"
#include "../openmpi/waits.h"
#include "layer/ucx.h"

enum { PML_BLOCKING, PML_BUFFERED, PML_CALLBACKS = 5 };

/* What is known of the process at the other end of an endpoint. */
struct pml_peer {
    uint64_t proc;  /* Its ompi_proc_t, or 0. */
    uint64_t group; /* The last group in which it was found, and its rank there. */
    int32_t rank;
};

struct pml {
    struct ompi ompi;
    struct ucx *ucx;
    struct ucx_worker *worker;
    struct pml_peer *peers; /* Beside the worker's endpoints. */
    struct ompi_contexts contexts;
    /* The communicators whose context id differs from rank to rank, as MPI_Comm_create_from_group's may. */
    uint64_t *unagreed;
    size_t unagreed_count;
    struct ompi_awaited awaited;
    uint64_t send_callbacks[PML_CALLBACKS], persistent_class;
    const char *incomplete[MQS_QUEUES]; /* For every communicator. */
    bool is_fresh; /* UCX was read when the process was opened, and its queues have not been listed yet. */
};

/* Each returns 0 if there is none. */
uint64_t pml_only_communicator_with(const struct pml *pml, const struct ucx_endpoint *endpoint);
/* For a send whose tag has this context id, which is the receiver's, and this rank as the sender. */
uint64_t pml_communicator_of_send(const struct pml *pml, const struct ucx_endpoint *endpoint, int64_t context,
                                  int32_t sender);

/* Returns false if memory runs out. */
bool pml_find_unagreed(struct pml *pml);
/* Gives each endpoint its world rank. Returns false if memory runs out. */
bool pml_find_peers(struct pml *pml);
/* The rank in `comm` that an endpoint reaches, or -1. */
int32_t pml_rank_of(const struct pml *pml, uint64_t comm, const struct ucx_endpoint *endpoint);

/* Each adds a worker's operations to the provider. */
void pml_add_operations(struct pml *pml);
void pml_add_ucc_operations(struct pml *pml, const struct ucx_worker *worker);
void pml_add(struct pml *pml, uint64_t comm, const struct ucx_operation *operation,
             const struct mq_operation *record);
/* Says why an operation is not listed, unless it is over. */
void pml_mark(struct pml *pml, const struct ucx_operation *operation, const char *reason);

#endif
