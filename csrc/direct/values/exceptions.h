/* The C++ exception that a thread is unwinding for, or handling. */
#ifndef MPIQUEUES_EXCEPTIONS_H
#define MPIQUEUES_EXCEPTIONS_H

#include "../unwind.h"
#include "value.h"

struct mq_exception {
    char type[256];                      /* Mangled. */
    char message[MQ_LONGEST_STRING + 1]; /* Empty unless it is one of the standard library's errors. */
};

/* `frames` are those that may hold it, innermost first. */
bool mq_find_exception(const struct mq_process *process, const struct mq_frame *frames, size_t count,
                       struct mq_exception *found);

#endif
