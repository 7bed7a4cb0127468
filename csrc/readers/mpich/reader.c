/* The reader for MPICH and MVAPICH: its entry points, and the listing of what a snapshot holds. */
#include "build.h"
#include "communicators.h"
#include "handles.h"
#include "look.h"
#include "process.h"
#include <stdlib.h>

const char provider_version[] = "mpiqueues: MPICH 3.4 to 5.0, MVAPICH 4";

int provider_open(struct mq_provider *provider)
{
    uint64_t anchor = mq_symbol(&provider->reader, "MPII_Version_string");
    if (!anchor) /* The whole family exports this extension, and nothing wraps it. */
        anchor = mq_symbol(&provider->reader, "PMPIX_Grequest_class_create");
    if (!anchor)
        return mq_refuse(provider, MQSX_ABSENT, "this process does not use MPICH");
    struct mpich *mpich = provider->state = calloc(1, sizeof *mpich);
    if (!mpich)
        return mq_refuse(provider, MQSX_NO_MEMORY, "out of memory");
    *mpich = (struct mpich){.provider = provider,
                            .reader = &provider->reader,
                            .anchor = anchor,
                            .segment_count = -1,
                            .phase = MQ_UNKNOWN};
    int code = mpich_recognise(mpich);
    return code == MQS_OK ? mpich_open_process(mpich) : code;
}

static bool list_communicator(const struct mpich *mpich, struct mpich_communicator *comm)
{
    struct mq_provider *provider = mpich->provider;
    size_t first_fact = provider->facts.count;
    comm->number = provider->communicator_count;
    mpich_put_communicator(mpich, comm);
    return mq_add_communicator(provider, first_fact);
}

void provider_read(struct mq_provider *provider)
{
    struct mpich *mpich = provider->state;
    mpich_take_snapshot(mpich);
    struct mpich_snapshot *snapshot = mpich->snapshot;
    if (!snapshot) {
        provider->incomplete = "out of memory";
        return;
    }
    provider->incomplete = snapshot->missing_communicators;
    bool has_room = true;
    for (size_t i = 0; i < snapshot->communicator_count && has_room; i++)
        if (!snapshot->communicators[i].is_inner)
            has_room = list_communicator(mpich, &snapshot->communicators[i]);
    for (size_t i = 0; i < snapshot->stray_count && has_room; i++)
        has_room = list_communicator(mpich, &snapshot->strays[i]);
    if (!has_room)
        mpich_mark_all(snapshot, provider->incomplete);

    for (size_t i = 0; i < snapshot->entry_count && has_room; i++) {
        const struct mpich_entry *entry = &snapshot->entries[i];
        if (entry->listed_in)
            mq_add_operation(provider, &entry->operation, entry->listed_in->number, entry->queue,
                             entry->order);
    }
    for (int queue = 0; queue < MQS_QUEUES; queue++)
        if (snapshot->incomplete[queue])
            mq_mark_all(provider, queue, snapshot->incomplete[queue]);
}

bool provider_answer(struct mq_provider *provider, const mqsx_question *question)
{
    struct mpich *mpich = provider->state;
    if (strcmp(question->subject, "process") != 0)
        return mpich && mpich->has_layout && mpich_put_handle(mpich, question);
    if (mpich)
        mpich_put_process(mpich);
    return true;
}

void provider_close(struct mq_provider *provider)
{
    if (provider->state)
        mpich_release_snapshot(provider->state);
    free(provider->state);
}
