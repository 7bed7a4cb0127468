/* Questions about the process as a whole. */
#ifndef MPIQUEUES_OPENMPI_PROCESS_H
#define MPIQUEUES_OPENMPI_PROCESS_H

#include "layout.h"

void ompi_put_process(const struct ompi *ompi);
/* Where this Open MPI was installed, and its PML. */
void ompi_put_install(const struct ompi *ompi);
/* The size of each class, by the name of its type: what a layout from headers must agree with. */
void ompi_put_class_sizes(const struct ompi *ompi);

#endif
