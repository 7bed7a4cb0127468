#include "groups.h"
#include "abi.h"
#include "memory.h"
#include "sessions.h"
#include <stdlib.h>

static size_t bytes_for(int run_count)
{
    return sizeof(struct mqt_group) + (size_t)run_count * sizeof(struct mqt_run);
}

static struct mqt_group *new_group(int size, const struct mqt_run *runs, int run_count)
{
    mqt_lock();
    struct mqt_group *group = mqt_allocate(1, bytes_for(run_count));
    mqt_unlock();
    if (!group)
        return NULL;
    *group = (struct mqt_group){size, run_count, mqt_address(group->items), 1, (uint64_t)size};
    for (int i = 0; i < run_count; i++) {
        group->items[i] = runs[i];
        group->hash = mqt_mix(group->hash) ^ ((uint64_t)runs[i].start << 32 | (uint32_t)runs[i].first);
        group->hash = mqt_mix(group->hash) ^ (uint32_t)runs[i].stride;
    }
    return group;
}

static int compress(const int *ranks, int size, struct mqt_run *runs)
{
    int count = 0;
    for (int start = 0, end; start < size; start = end) {
        end = start + 1;
        bool foreign = ranks[start] < 0;
        int stride = !foreign && end < size && ranks[end] >= 0 ? ranks[end] - ranks[start] : 0;
        while (end < size &&
               (foreign ? ranks[end] < 0 : ranks[end] >= 0 && ranks[end] - ranks[end - 1] == stride))
            end++;
        runs[count++] = (struct mqt_run){start, foreign ? MQT_NONE : ranks[start], stride};
    }
    return count;
}

struct mqt_group *mqt_world_group(void)
{
    int size = 0;
    mqt_result world;
    if (mqt_abi.Comm_group(mqt_abi.world, &world) != 0)
        return NULL;
    mqt_abi.Group_size(mqt_handle_at((mqt_word)&world, 0), &size);
    mqt_abi.Group_free(&world);
    return new_group(size, &(struct mqt_run){0, 0, size > 1}, 1);
}

struct mqt_group *mqt_read_group(mqt_word group)
{
    int size = 0;
    mqt_result all;
    if (mqt_abi.Group_size(group, &size) != 0 || !mqt_group_of_job(&all))
        return NULL;
    struct mqt_group *result = NULL;
    int *ranks = calloc((size_t)size + 1, 2 * sizeof *ranks);
    struct mqt_run *runs = calloc((size_t)size + 1, sizeof *runs);
    for (int i = 0; ranks && i < size; i++)
        ranks[i] = i;
    if (ranks && runs &&
        mqt_abi.Group_translate_ranks(group, size, ranks, mqt_handle_at((mqt_word)&all, 0), ranks + size) ==
            0)
        result = new_group(size, runs, compress(ranks + size, size, runs));
    mqt_abi.Group_free(&all);
    free(ranks);
    free(runs);
    return result;
}

struct mqt_group *mqt_group_of(mqt_word comm, bool remote)
{
    mqt_result handle;
    if ((remote ? mqt_abi.Comm_remote_group : mqt_abi.Comm_group)(comm, &handle) != 0)
        return NULL;
    struct mqt_group *group = mqt_read_group(mqt_handle_at((mqt_word)&handle, 0));
    mqt_abi.Group_free(&handle);
    return group;
}

struct mqt_group *mqt_hold_group(struct mqt_group *group)
{
    if (group)
        group->references++;
    return group;
}

void mqt_drop_group(struct mqt_group *group)
{
    if (group && --group->references == 0)
        mqt_release(group, bytes_for(group->run_count));
}

int mqt_world_rank(const struct mqt_group *group, int rank)
{
    if (rank < 0 || rank >= group->size)
        return MQT_NONE;
    int low = 0, high = group->run_count;
    while (high - low > 1) {
        int middle = low + (high - low) / 2;
        *(group->items[middle].start <= rank ? &low : &high) = middle;
    }
    const struct mqt_run *run = &group->items[low];
    return run->first + (rank - run->start) * run->stride;
}

int mqt_rank_in(const struct mqt_group *group, int world_rank)
{
    for (int i = 0; world_rank >= 0 && i < group->run_count; i++) {
        const struct mqt_run *run = &group->items[i];
        int end = i + 1 < group->run_count ? run[1].start : group->size;
        int steps = run->stride ? (world_rank - run->first) / run->stride : 0;
        if (steps >= 0 && steps < end - run->start && run->first + steps * run->stride == world_rank)
            return run->start + steps;
    }
    return MQT_NONE;
}
