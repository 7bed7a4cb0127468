/* A call's arguments, from what the data flow says and what a stopped thread still holds. */
#ifndef MPIQUEUES_RECOVER_H
#define MPIQUEUES_RECOVER_H

#include "flow.h"

enum { MQA_MAX_PLACES = 6, MQA_MAX_FRAMES = 6 };

/* Its registers are in the order of mpiqueues/base/architectures.py. */
struct mqa_frame {
    uint64_t saved[MQA_MAX_SAVED];
    uint64_t program_counter; /* Of a thread's innermost frame. It is 0 for a frame that is in a call. */
    unsigned lost;            /* A bit for each. */
};

struct mqa_found {
    uint64_t number;
    bool is_known, is_whole; /* Unless it is whole, only the lower 32 bits are known. */
    /* The writable memory that it was read from. */
    int place_count;
    struct mqa_place {
        uint64_t address;
        uint32_t size;
        bool is_shared; /* Other code may have its address. */
    } places[MQA_MAX_PLACES];
};

struct mqa_call {
    uint64_t target; /* The function that was called, or 0. */
    struct mqa_found arguments[MQA_ARGUMENTS];
    struct mqa_found integers[MQA_ARGUMENTS]; /* What each points to, for Fortran. */
};

/* The call that a frame is making, from that frame's own code. `wanted` has a bit for each argument. */
bool mqa_from_caller(const struct mqa_memory *memory, const struct mqa_frame *frame, unsigned wanted,
                     unsigned choices, struct mqa_call *call);
/* The arguments with which the function at `entry` was called, from the copies that it and its callees have
 * kept. The frames are its own and then theirs. */
bool mqa_from_callee(const struct mqa_memory *memory, uint64_t entry, const struct mqa_frame *frames,
                     size_t frame_count, unsigned wanted, unsigned choices, struct mqa_call *call);

#endif
