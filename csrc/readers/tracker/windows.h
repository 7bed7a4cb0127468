/* A window's locks and epochs. */
#ifndef MPIQUEUES_TRACKER_PROVIDER_WINDOWS_H
#define MPIQUEUES_TRACKER_PROVIDER_WINDOWS_H

#include "records.h"

/* Puts nothing where they are not known, nor unless all are sound. Returns whether they were sound. */
bool tracker_put_partners(const struct tracker *tracker, const struct communicator *window);

#endif
