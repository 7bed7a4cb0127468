#include "store.h"
#include <stdlib.h>

enum { MOST_BYTES = 1 << 26 };

static void append(struct mq_harvest *harvest, const void *bytes, size_t size)
{
    memcpy(harvest->records + harvest->size, bytes, size);
    harvest->size += size;
}

void mq_profile_add(struct mq_profile *profile, const struct mq_record *record, const uint64_t *addresses,
                    const struct mq_python_position *positions)
{
    size_t native = record->address_count * sizeof *addresses,
           python = record->python_count * sizeof *positions;
    struct mq_harvest *harvest = &profile->harvest;
    pthread_mutex_lock(&profile->lock);
    size_t needed = harvest->size + sizeof *record + native + python;
    unsigned char *larger =
        needed > profile->room && needed < MOST_BYTES ? realloc(harvest->records, 2 * needed) : NULL;
    if (larger) {
        harvest->records = larger;
        profile->room = 2 * needed;
    }
    if (needed <= profile->room) {
        append(harvest, record, sizeof *record);
        append(harvest, addresses, native);
        append(harvest, positions, python);
    }
    pthread_mutex_unlock(&profile->lock);
}

void mq_profile_charge(struct mq_profile *profile, size_t place, struct mq_charge charge)
{
    pthread_mutex_lock(&profile->lock);
    profile->samplers[place].cpu = charge.cpu;
    profile->samplers[place].cost += charge.cost;
    profile->harvest.elsewhere += charge.elsewhere;
    profile->harvest.held += charge.held;
    pthread_mutex_unlock(&profile->lock);
}

void mq_profile_lack_room(struct mq_profile *profile)
{
    pthread_mutex_lock(&profile->lock);
    profile->harvest.lacks_room = true;
    pthread_mutex_unlock(&profile->lock);
}

void mq_profile_leave(struct mq_profile *profile, size_t place, int error)
{
    pthread_mutex_lock(&profile->lock);
    profile->samplers[place].thread = 0;
    profile->samplers[place].unfinished = 0;
    if (place == 0)
        profile->harvest.error = error;
    pthread_mutex_unlock(&profile->lock);
}

/* Under the lock. That of a sampler, and of the later ones whose threads share its CPU. */
static double take_cost(struct mq_profile *profile, size_t first)
{
    int cpu = profile->samplers[first].cpu;
    double cost = 0;
    for (size_t place = first; place < MQ_MOST_THREADS; place++)
        if (place == first || (cpu >= 0 && profile->samplers[place].cpu == cpu)) {
            cost += profile->samplers[place].cost;
            profile->samplers[place].cost = 0;
        }
    return cost;
}

struct mq_harvest mq_profile_take(struct mq_profile *profile)
{
    pthread_mutex_lock(&profile->lock);
    struct mq_harvest harvest = profile->harvest;
    profile->harvest = (struct mq_harvest){.error = harvest.error};
    profile->room = 0;
    profile->taken_at = mq_now();
    harvest.unfinished = UINT64_MAX;
    for (size_t place = 0; place < MQ_MOST_THREADS; place++) {
        uint64_t unfinished = profile->samplers[place].unfinished;
        if (unfinished && unfinished < harvest.unfinished)
            harvest.unfinished = unfinished;
        double cost = profile->samplers[place].cost > 0 ? take_cost(profile, place) : 0;
        if (cost > harvest.cost)
            harvest.cost = cost;
    }
    pthread_mutex_unlock(&profile->lock);
    return harvest;
}
