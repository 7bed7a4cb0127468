/* Write to a file in ways that are safe in a signal handler. */
#ifndef MPIQUEUES_TRACKER_OUTPUT_H
#define MPIQUEUES_TRACKER_OUTPUT_H

#include "root.h"

typedef char mqt_digits[21];

struct mqt_output {
    int descriptor;
    uint64_t room; /* Writing past the limit on file sizes would kill the rank. */
    bool failed;
};

void mqt_write(struct mqt_output *output, const void *bytes, size_t size);
/* Returns where in `digits` the text starts. */
const char *mqt_decimal(mqt_digits digits, uint64_t number);

#endif
