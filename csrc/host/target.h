/* What the host needs from a debugger, a process, a core or a recording. */
#ifndef MPIQUEUES_TARGET_H
#define MPIQUEUES_TARGET_H

#include "mqs.h"
#include <stdbool.h>
#include <stdint.h>

#define MQ_MAX_NAME 256
#define MQ_MAX_TRANSFER (1 << 16) /* The most that one read or one layout may hold. */

struct mq_abi {
    mqs_type_sizes sizes;
    int big_endian;
};

struct mq_target {
    void *context;
    /* All of the bytes, in the target's order, or false. */
    bool (*read)(void *context, uint64_t address, size_t size, void *bytes);
    bool (*symbol)(void *context, const char *name, uint64_t *address);
    /* Writes "SIZE\nFIELD OFFSET\n..." with no terminator, at most MQ_MAX_TRANSFER bytes.
     * Returns the length, or 0 for a type that the target does not have. */
    size_t (*layout)(void *context, const char *name, char *text);
    /* True once the user has interrupted. Every later request then fails. */
    bool (*cancelled)(void *context);
};

#endif
