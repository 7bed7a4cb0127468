/* The moments at which samples are taken.
 *
 * Time is cut into slots, `rate` a second, which are numbered from the epoch. Each has one tick, at a moment
 * that looks random and depends only on that number. So samples cannot lock on to a program's time step, and
 * yet all ranks on all nodes are sampled at once. That shows who works while others wait. It also keeps the
 * cost down, since ranks that are held up together do not then wait for each other. */
#ifndef MPIQUEUES_PROFILE_TICKS_H
#define MPIQUEUES_PROFILE_TICKS_H

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

struct mq_ticks {
    double rate;
    double epoch; /* What to add to `mq_now` for the time of day, as it was at the start. */
};

struct mq_ticks mq_ticks_start(double rate);
/* The first tick after `latest` that is still to come and is a multiple of `stride`. */
uint64_t mq_next_tick(const struct mq_ticks *ticks, uint64_t latest, uint64_t stride);
/* It is a tenth of a second at most. */
struct timespec mq_time_until(const struct mq_ticks *ticks, uint64_t tick);
/* Sleeps for that time. Returns whether the tick has come. */
bool mq_await_tick(const struct mq_ticks *ticks, uint64_t tick);

#endif
