/* What the direct reader takes from machine code. Each instructions_NAME.c defines these. */
#ifndef MPIQUEUES_INSTRUCTIONS_H
#define MPIQUEUES_INSTRUCTIONS_H

#include "expression.h"

/* The slot of the GOT through which the call before a return address went, or 0. */
uint64_t mq_slot_of_call(const struct mq_process *process, uint64_t return_address);

/* Whether a frame's next instruction is in the code through which a signal handler returns, on a processor
 * where that has no call frame information. If so, `state` becomes that of the interrupted frame. */
bool mq_leave_signal_frame(struct mq_state *state, const struct mq_module *module);

/* From a frame that has no call frame information to its caller. `is_interrupted`: it is not in a call. */
bool mq_leave_bare_frame(struct mq_state *state, bool is_interrupted);

/* For a frame that is found by its frame pointer, where the thread slept and no inner frame saved that
 * register. `entry` is the function's first instruction, and `body` the one after it set the register.
 * It has saved so many other registers. */
bool mq_find_frame_pointer(struct mq_state *state, uint64_t entry, uint64_t body, size_t saved_count);

/* A return address without the signature that the processor may have put in its upper bits. */
uint64_t mq_unsigned_address(const struct mq_state *state, uint64_t address);

#endif
