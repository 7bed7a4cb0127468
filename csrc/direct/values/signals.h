/* The signal for which the kernel made a frame. */
#ifndef MPIQUEUES_SIGNALS_H
#define MPIQUEUES_SIGNALS_H

#include "../unwind.h"

/* `blocked` is the thread's mask now, or 0 if that is not known. Returns 0 where it cannot be told. */
int mq_signal_of(const struct mq_process *process, const struct mq_frame *frame, uint64_t blocked);

#endif
