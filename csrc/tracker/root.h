/* The root from which a reader finds the state, and the macros that every file of the tracker uses. */
#ifndef MPIQUEUES_TRACKER_ROOT_H
#define MPIQUEUES_TRACKER_ROOT_H

#include "layout.h"
#include <stdbool.h>
#include <stddef.h>

/* Shared data is declared hidden so that it is reached without the global offset table. */
#define MQT_SHARED extern __attribute__((visibility("hidden")))
#define MQT_EXPORT __attribute__((visibility("default")))

/* Readers see a stopped process, and a dump asks the kernel for a barrier, so only the compiler's order
 * matters. */
#define MQT_PUBLISH(place, value)                                                                            \
    (__atomic_signal_fence(__ATOMIC_SEQ_CST), (place) = (value), __atomic_signal_fence(__ATOMIC_SEQ_CST))

/* For the path that every message takes, where the calls would cost as much as the work. */
#define MQT_INLINE static inline __attribute__((always_inline))
#define MQT_RARELY(condition) __builtin_expect(!!(condition), 0)

/* An argument of an MPI call. If it is an int, the upper half may hold anything. */
typedef uintptr_t mqt_word;

struct mqt_chunk {
    MQT_MEMBERS(MQT_CHUNK)
};

struct mqt_process {
    MQT_MEMBERS(MQT_PROCESS)
};

extern MQT_EXPORT struct mqt_root mpiqueues_tracker;
MQT_SHARED struct mqt_process *mqt_process;

MQT_INLINE uint64_t mqt_address(const void *pointer)
{
    return (uintptr_t)pointer;
}

MQT_INLINE void *mqt_pointer(uint64_t address)
{
    return (void *)(uintptr_t)address;
}

#endif
