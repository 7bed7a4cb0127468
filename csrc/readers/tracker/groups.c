#include "groups.h"

static bool load_group(const struct tracker *tracker, uint64_t address, struct group *group)
{
    return LOAD(tracker, group, address, 0, group) && group->size >= 0 && group->size < MQSX_MAX_RANKS &&
           group->run_count >= (group->size > 0) && group->run_count <= group->size;
}

bool tracker_is_world_rank(const struct tracker *tracker, int64_t rank)
{
    return rank >= 0 && rank < tracker->process.world_size;
}

int32_t tracker_group_size(const struct tracker *tracker, uint64_t address)
{
    struct group group;
    return load_group(tracker, address, &group) ? group.size : -1;
}

int32_t tracker_world_rank(const struct tracker *tracker, uint64_t address, int32_t rank)
{
    struct group group;
    struct run run;
    if (!load_group(tracker, address, &group) || rank < 0 || rank >= group.size)
        return -1;
    int32_t low = 0, high = group.run_count;
    while (high - low > 1) {
        int32_t middle = low + (high - low) / 2;
        if (!LOAD(tracker, run, group.runs, middle, &run))
            return -1;
        *(run.start <= rank ? &low : &high) = middle;
    }
    if (!LOAD(tracker, run, group.runs, low, &run) || run.start < 0 || run.start > rank)
        return -1;
    int64_t world = run.first + (int64_t)(rank - run.start) * run.stride;
    return tracker_is_world_rank(tracker, world) ? (int32_t)world : -1;
}

static bool put_run(const struct tracker *tracker, const struct run *run, int32_t length)
{
    int64_t last = run->first + (int64_t)(length - 1) * run->stride;
    if (run->first == MQT_NONE && !run->stride) {
        for (int32_t i = 0; i < length && !tracker->facts->full; i++)
            mq_put_item_range(tracker->facts, -1, -1, 1);
        return true;
    }
    mq_put_item_range(tracker->facts, run->first, last, run->stride);
    return tracker_is_world_rank(tracker, run->first) && tracker_is_world_rank(tracker, last) &&
           (run->stride || length == 1);
}

bool tracker_put_group(const struct tracker *tracker, mq_ranks_field field, uint64_t address)
{
    size_t first = tracker->facts->count;
    struct group group;
    struct run run = {0}, next;
    bool sound = load_group(tracker, address, &group) &&
                 (!group.size || (LOAD(tracker, run, group.runs, 0, &run) && run.start == 0));
    mq_put_ranges(tracker->facts, field);
    for (int32_t i = 1; sound && i <= group.run_count; i++) {
        next = (struct run){.start = group.size};
        sound = (i == group.run_count || LOAD(tracker, run, group.runs, i, &next)) &&
                next.start > run.start && next.start <= group.size &&
                put_run(tracker, &run, next.start - run.start) && !tracker->facts->full;
        run = next;
    }
    mq_put_end(tracker->facts);
    if (!sound)
        tracker->facts->count = first;
    return sound;
}
