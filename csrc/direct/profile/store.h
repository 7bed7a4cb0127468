/* What the samplers of one process share, and the records that they have gathered. */
#ifndef MPIQUEUES_PROFILE_STORE_H
#define MPIQUEUES_PROFILE_STORE_H

#include "../values/python_frames.h"
#include "rules.h"
#include "ticks.h"

enum { MQ_MOST_THREADS = 512, MQ_DEEPEST_PYTHON = 64 };

/* mpiqueues/collect/profile/moments.py has the same list. */
enum mq_activity {
    MQ_RUNS,           /* Or is ready to. */
    MQ_SLEEPS,         /* As part of its own work, such as reading a file. */
    MQ_WAITS,          /* For another thread, or for an event. */
    MQ_RUNS_IN_KERNEL, /* For long, where it may not be sampled. The stack is the one that came next. */
};

/* It is followed by its addresses, and then by its Python positions. */
struct mq_record {
    uint64_t tick;
    int32_t thread;
    uint8_t activity;
    uint8_t python_count;
    uint16_t address_count; /* 0 for a thread that stayed inside the kernel. */
};

/* What the samplers have gathered. */
struct mq_harvest {
    unsigned char *records; /* The taker frees them. */
    size_t size;
    double cost;      /* The seconds that were taken from the CPU that lost the most. */
    double elsewhere; /* Those that samplers took from other CPUs, since their threads' are closed to us. */
    double held; /* The seconds for which threads were paused, which they are only where perf is forbidden. */
    uint64_t unfinished; /* The first tick for which some thread's record is still to come. */
    int error;           /* Why the main thread cannot be sampled: an errno, or 0. */
    bool lacks_room;     /* Some thread is not sampled, for want of locked memory, a file or a thread. */
};

/* What a sampler has cost since it last said so, in seconds. */
struct mq_charge {
    int cpu; /* Its thread's, or -1 if that is not known. */
    double cost, elsewhere, held;
};

struct mq_profile {
    struct mq_process process; /* With call frame information of its own, since libdw's is not for threads. */
    struct mq_image *images;
    pthread_mutex_t libdw;
    struct mq_python python;
    bool has_python;
    struct mq_ticks ticks;
    _Atomic uint64_t stride, stride_with_pauses;
    _Atomic double taken_at; /* When the records were last taken. */
    _Atomic bool is_ending;
    pthread_mutex_t lock; /* For the rest. */
    struct mq_harvest harvest;
    size_t room;
    struct {
        pid_t thread; /* 0 where the place is free. */
        int cpu;
        double cost;
        _Atomic uint64_t unfinished; /* Its own, which needs no lock; 0 before its first tick. */
    } samplers[MQ_MOST_THREADS];
};

struct mq_harvest mq_profile_take(struct mq_profile *profile);

/* For the samplers. Each has a place among `samplers`, and the main thread's is 0. */

void mq_profile_add(struct mq_profile *profile, const struct mq_record *record, const uint64_t *addresses,
                    const struct mq_python_position *positions);
void mq_profile_charge(struct mq_profile *profile, size_t place, struct mq_charge charge);
void mq_profile_lack_room(struct mq_profile *profile);
/* A sampler's last use of the profile. */
void mq_profile_leave(struct mq_profile *profile, size_t place, int error);

#endif
