#include "profile.h"
#include "sampler.h"
#include <errno.h>
#include <stdlib.h>
#include <time.h>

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
        error = mq_add_sampler(profile, process->pid);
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
