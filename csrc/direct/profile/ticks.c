#include "ticks.h"
#include "../thread.h"

#define LONGEST_SLEEP 0.1

struct mq_ticks mq_ticks_start(double rate)
{
    struct timespec day;
    clock_gettime(CLOCK_REALTIME, &day);
    double now = mq_now();
    return (struct mq_ticks){rate, (double)day.tv_sec - now + (double)day.tv_nsec / 1e9};
}

/* From 0 to 1. */
static double place_in_slot(uint64_t tick)
{
    for (int round = 0; round < 3; round++)
        tick = (tick ^ tick >> 29) * UINT64_C(0x9e3779b97f4a7c15); /* The golden ratio. */
    return (double)(tick >> 32) / 0x1p32;
}

static double time_of(const struct mq_ticks *ticks, uint64_t tick)
{
    return ((double)tick + place_in_slot(tick)) / ticks->rate - ticks->epoch;
}

uint64_t mq_next_tick(const struct mq_ticks *ticks, uint64_t latest, uint64_t stride)
{
    double now = mq_now();
    uint64_t slot = (uint64_t)((now + ticks->epoch) * ticks->rate);
    uint64_t tick = (slot > latest ? slot : latest + 1) + stride - 1;
    tick -= tick % stride;
    return time_of(ticks, tick) > now ? tick : tick + stride;
}

struct timespec mq_time_until(const struct mq_ticks *ticks, uint64_t tick)
{
    double seconds = time_of(ticks, tick) - mq_now();
    seconds = seconds < 0 ? 0 : seconds < LONGEST_SLEEP ? seconds : LONGEST_SLEEP;
    return (struct timespec){.tv_nsec = (long)(seconds * 1e9)};
}

bool mq_await_tick(const struct mq_ticks *ticks, uint64_t tick)
{
    double due = time_of(ticks, tick), limit = mq_now() + LONGEST_SLEEP, end = due < limit ? due : limit;
    struct timespec until = {.tv_sec = (time_t)end};
    until.tv_nsec = (long)((end - (double)until.tv_sec) * 1e9);
    return clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == 0 && due < limit;
}
