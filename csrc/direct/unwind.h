/* Walk a thread's stack by the call frame information of images that all ranks share.
 * libdwfl's own unwinder loads that information anew for each process, and cannot start from a sample. */
#ifndef MPIQUEUES_UNWIND_H
#define MPIQUEUES_UNWIND_H

#include "process.h"

struct mq_frame {
    uint64_t address;   /* Within an instruction of the frame: a return address has 1 taken off. */
    uint64_t module;    /* An index into the process's modules; their count where there is none. */
    uint32_t lost;      /* A bit for each of `saved` that could not be recovered. */
    uint32_t is_signal; /* The kernel made it, to run a handler. */
    uint64_t saved[MQ_SAVED_COUNT];
};

/* Innermost first. Returns how many it wrote. */
size_t mq_unwind(const struct mq_process *process, const struct mq_thread *thread, struct mq_frame *frames,
                 size_t most);

/* Whether a frame keeps a register at a fixed distance from its canonical frame address. */
bool mq_is_saved_at(Dwarf_Frame *frame, int number, uint64_t *offset);

/* The function that the call before a return address reached through the GOT, or 0. */
uint64_t mq_callee(const struct mq_process *process, uint64_t return_address);

#endif
