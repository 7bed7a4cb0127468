/* The answer to "process". */
#ifndef MPIQUEUES_TRACKER_PROVIDER_PROCESS_H
#define MPIQUEUES_TRACKER_PROVIDER_PROCESS_H

#include "records.h"

void tracker_put_process(struct tracker *tracker);

#endif
