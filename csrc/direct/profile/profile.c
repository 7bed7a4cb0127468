#include "profile.h"
#include "sampler.h"
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { MOST_BYTES = 1 << 26 };

/* Under the lock. MQ_MOST_THREADS if there is none. */
static size_t place_of(const struct mq_profile *profile, pid_t thread)
{
    size_t place = 0;
    while (place < MQ_MOST_THREADS && profile->samplers[place].thread != thread)
        place++;
    return place;
}

static bool has_sampler(struct mq_profile *profile, pid_t thread)
{
    pthread_mutex_lock(&profile->lock);
    size_t place = place_of(profile, thread);
    pthread_mutex_unlock(&profile->lock);
    return place < MQ_MOST_THREADS;
}

static int add_sampler(struct mq_profile *profile, pid_t thread)
{
    pthread_mutex_lock(&profile->lock);
    size_t place = place_of(profile, 0);
    int error = place < MQ_MOST_THREADS ? mq_start_sampler(profile, place, thread) : EAGAIN;
    if (!error)
        profile->samplers[place].thread = thread;
    else
        profile->harvest.lacks_room = true;
    pthread_mutex_unlock(&profile->lock);
    return error;
}

size_t mq_profile_find_threads(struct mq_profile *profile, bool also_sleepers)
{
    char path[32];
    size_t passed_over = 0;
    (void)snprintf(path, sizeof path, "/proc/%d/task", (int)profile->process.pid);
    DIR *folder = opendir(path);
    if (!folder)
        return 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
        if (!thread || has_sampler(profile, thread))
            continue;
        enum mq_activity activity = mq_activity_of(thread);
        bool is_wanted = activity == MQ_RUNS || (activity == MQ_SLEEPS && also_sleepers);
        if (!is_wanted || add_sampler(profile, thread) != 0)
            passed_over++;
    }
    closedir(folder);
    return passed_over;
}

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

static bool copy_modules(struct mq_profile *profile, const struct mq_process *process)
{
    size_t count = process->module_count;
    struct mq_module *modules = calloc(count + 1, sizeof *modules);
    profile->images = calloc(count + 1, sizeof *profile->images);
    profile->process = (struct mq_process){.pid = process->pid, .modules = modules};
    if (!modules || !profile->images)
        return false;
    for (size_t i = 0; i < count; i++) {
        profile->images[i] = *process->modules[i].image;
        profile->images[i].cfi = dwarf_getcfi_elf(profile->images[i].elf);
        modules[i] = (struct mq_module){&profile->images[i], process->modules[i].bias};
    }
    profile->process.module_count = count;
    return true;
}

struct mq_profile *mq_profile_start(const struct mq_process *process, double rate)
{
    struct mq_profile *profile = calloc(1, sizeof *profile);
    if (!profile)
        return NULL;
    pthread_mutex_init(&profile->lock, NULL);
    pthread_mutex_init(&profile->libdw, NULL);
    profile->ticks = mq_ticks_start(rate);
    profile->stride = profile->stride_with_pauses = 1;
    profile->taken_at = mq_now();
    int error = ENOMEM;
    if (copy_modules(profile, process)) {
        profile->has_python = mq_python_open(&profile->process, &profile->python);
        error = add_sampler(profile, process->pid);
    }
    if (!error)
        return profile;
    mq_profile_free(profile);
    errno = error;
    return NULL;
}

static bool has_samplers(struct mq_profile *profile)
{
    bool has_any = false;
    pthread_mutex_lock(&profile->lock);
    for (size_t place = 0; place < MQ_MOST_THREADS; place++)
        has_any = has_any || profile->samplers[place].thread;
    pthread_mutex_unlock(&profile->lock);
    return has_any;
}

void mq_profile_free(struct mq_profile *profile)
{
    profile->is_ending = true;
    while (has_samplers(profile))
        nanosleep(&(struct timespec){0, 2000000}, NULL);
    for (size_t i = 0; i < profile->process.module_count; i++)
        dwarf_cfi_end(profile->images[i].cfi);
    pthread_mutex_destroy(&profile->lock);
    pthread_mutex_destroy(&profile->libdw);
    free(profile->process.modules);
    free(profile->images);
    free(profile->harvest.records);
    free(profile);
}
