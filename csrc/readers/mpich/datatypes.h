/* Datatypes' names and sizes. */
#ifndef MPIQUEUES_MPICH_DATATYPES_H
#define MPIQUEUES_MPICH_DATATYPES_H

#include "mpich.h"

/* Sets the operation's datatype and its size. False if the handle is not a datatype's. */
bool mpich_set_datatype(struct mpich *mpich, struct mq_operation *operation, uint32_t handle);

/* The same, and its buffer, count and bytes. */
bool mpich_set_data(struct mpich *mpich, struct mq_operation *operation, uint64_t buffer, uint64_t count,
                    uint32_t datatype);

#endif
