/* Fill MQS's own structures from facts, for hosts that do not know the extension. */
#ifndef MPIQUEUES_STANDARD_H
#define MPIQUEUES_STANDARD_H

#include "facts.h"
#include "names.h"

void mq_standard_communicator(const struct mq_facts *facts, struct mq_span span,
                              mqs_communicator *communicator);
/* `world_ranks` has room for the communicator's size. */
bool mq_standard_group(const struct mq_facts *facts, struct mq_span span, int *world_ranks);
void mq_standard_operation(const struct mq_operation *ours, const struct mq_names *names, int queue,
                           mqs_operation *operation);

#endif
