/* Walk a stopped thread's stack by the call frame information of images that all ranks share.
 * libdwfl's own unwinder would load that information anew for each process. */
#ifndef MPIQUEUES_UNWIND_H
#define MPIQUEUES_UNWIND_H

#include "image.h"
#include "pause.h"

/* The image that has code at an address, and what was added to its link-time addresses; or null. */
typedef struct mq_image *mq_image_finder(void *context, uint64_t address, uint64_t *bias);

struct mq_frame {
    uint64_t address; /* Within an instruction of the frame: a return address has 1 taken off. */
    uint64_t lost;    /* A bit for each of `saved` that could not be recovered. */
    uint64_t saved[MQ_SAVED_COUNT];
};

/* Innermost first. */
size_t mq_unwind(pid_t pid, const struct mq_thread *thread, mq_image_finder *find, void *context,
                 struct mq_frame *frames, size_t most);

/* The function that the call before a return address reached through the GOT, or 0. */
uint64_t mq_callee(pid_t pid, uint64_t return_address);

#endif
