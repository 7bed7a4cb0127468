/* For the readers of PMLs that leave the matching to a network library. Such a reader lists a bare
 * communicator for each context id that has operations, after one that stands for all the others. Open MPI's
 * own reader describes them. */
#ifndef MPIQUEUES_OPENMPI_CONTEXTS_H
#define MPIQUEUES_OPENMPI_CONTEXTS_H

#include "layout.h"

enum { OMPI_RUNNING = 2 }; /* The state between MPI_Init and MPI_Finalize. */

/* Fills `ompi`. False unless the process is running on this PML, and is as expected. */
bool ompi_runs_on(struct ompi *ompi, struct mq_provider *provider, const char *pml);

struct ompi_contexts {
    const struct ompi *ompi;
    uint64_t table; /* Open MPI's, of communicators by context id. */
    int32_t count;
    uint32_t *listed; /* For each context id, its number among the provider's communicators, or 0. */
    bool has_stray;   /* An operation has been listed whose context id is no communicator's. */
};

/* Returns why the table cannot be read, or null. */
const char *ompi_open_contexts(const struct ompi *ompi, struct ompi_contexts *contexts);
void ompi_close_contexts(struct ompi_contexts *contexts);

/* The communicator with this context id, or 0. */
uint64_t ompi_communicator_at(const struct ompi_contexts *contexts, int64_t context);
void ompi_list_operation(struct ompi_contexts *contexts, uint64_t comm, const struct mq_operation *operation,
                         int queue, int64_t order);
/* For one whose context id is no communicator's. */
void ompi_list_stray(struct ompi_contexts *contexts, int64_t context, const struct mq_operation *operation,
                     int queue);

#endif
