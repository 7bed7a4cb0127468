/* List the communicators and their queues, and say where they fall short of the truth. */
#include "communicators.h"
#include "windows.h"

enum { MOST_COUNTED_IN_A_LOOK = 16 * MQT_MOST_COUNTED_RANKS };

static const char corrupt[] = "the tracker's state is corrupt, or too large to read";
static const char torn[] = "the rank stopped in the middle of an update; let it run and look again";

/* Why no list and no count of this process can be relied on, if so. */
static const char *general_gap(const struct tracker *tracker)
{
    if (tracker->process.bypassed)
        return "the program makes MPI 4 calls that this variant of the tracker does not see; name its MPI "
               "with `mpiqueues track --mpicc`";
    if (tracker->process.exhausted)
        return "the tracker ran out of room and has missed something; raise the rank's memory limits";
    if (tracker->blurred)
        return "the rank was busy while it wrote this dump; take another";
    return tracker->snapshot->all_operations && tracker->snapshot->all_threads ? NULL : corrupt;
}

static const char *list_gap(const struct tracker *tracker)
{
    const struct snapshot *snapshot = tracker->snapshot;
    bool strangers = tracker->process.strangers;
    for (size_t i = 0; i < snapshot->thread_count; i++)
        strangers |= snapshot->threads[i].call.stranger;
    if (!snapshot->all_communicators)
        return corrupt;
    if (strangers)
        return "the program uses a communicator that was made by a call that the tracker does not follow";
    return general_gap(tracker);
}

static void add_probes(const struct tracker *tracker, const struct communicator *comm, size_t number)
{
    struct mq_provider *provider = tracker->provider;
    for (size_t i = 0; i < tracker->snapshot->thread_count; i++) {
        const struct call *call = &tracker->snapshot->threads[i].call;
        struct mq_operation probe = MQ_BLANK_OPERATION;
        if (!call->probed || call->probed - 1 != comm->id)
            continue;
        if (!tracker_read_envelope(tracker, comm, call->peer, call->tag, &probe)) {
            provider->communicators[number].incomplete[MQS_RECEIVES] = corrupt;
            continue;
        }
        probe.state = MQ_STATE_PENDING;
        probe.probe = true;
        probe.waited_on = true;
        probe.site = call->site;
        mq_add_operation(provider, &probe, number, MQS_RECEIVES, 1);
    }
}

static void add_operations(const struct tracker *tracker, const struct seen_communicator *seen, size_t number)
{
    struct mq_provider *provider = tracker->provider;
    for (size_t i = seen->first; i < seen->end; i++) {
        const struct operation *operation = &tracker->snapshot->operations[i];
        int queue = operation->kind == MQT_SEND ? MQS_SENDS : MQS_RECEIVES;
        struct mq_operation result = MQ_BLANK_OPERATION;
        if (operation->kind != MQT_SEND && operation->kind != MQT_RECEIVE)
            continue;
        if (tracker_read_operation(tracker, &seen->comm, operation, &result))
            mq_add_operation(provider, &result, number, queue, operation->state == MQT_INACTIVE ? 2 : 0);
        else
            provider->communicators[number].incomplete[queue] = corrupt;
    }
}

static bool add_communicator(const struct tracker *tracker, const struct seen_communicator *seen,
                             int32_t *counted_ranks_left)
{
    struct mq_provider *provider = tracker->provider;
    const struct communicator *comm = &seen->comm;
    size_t first = provider->facts.count, number = provider->communicator_count;
    const char *gap = comm->updating ? torn : general_gap(tracker);
    bool sound = tracker_put_communicator(tracker, comm);
    if (!gap) {
        mq_put_unsigned(tracker->facts, MQ_FIELD(communicator, posted), comm->posted);
        sound &= comm->flaws & MQT_MISCOUNTED || tracker_put_traffic(tracker, comm);
        sound &= tracker_put_collectives(tracker, seen);
        sound &= comm->flaws & MQT_MISCOUNTED || tracker_put_wildcard_matches(tracker, comm);
        sound &= tracker_put_counts(tracker, comm, counted_ranks_left);
        sound &= tracker_put_null_sends(tracker, comm);
        sound &= tracker_put_partners(tracker, comm);
    }
    if (!mq_add_communicator(provider, first))
        return false;
    if (!sound)
        gap = corrupt;
    else if (!gap && comm->flaws & MQT_ABANDONED)
        gap = "an error handler jumped out of a wait, so what became of its requests is not known";
    struct mq_communicator *added = &provider->communicators[number];
    added->unknown[MQS_UNEXPECTED] =
        "the tracker sees the program's calls, not the messages that wait inside the MPI";
    added->incomplete[MQS_SENDS] = added->incomplete[MQS_RECEIVES] = gap;
    if (!gap && comm->flaws & MQT_FREED_RECEIVE)
        added->incomplete[MQS_RECEIVES] =
            "the request of an active receive was freed, and that receive may still be posted";
    add_operations(tracker, seen, number);
    add_probes(tracker, comm, number);
    return true;
}

void provider_read(struct mq_provider *provider)
{
    struct tracker *tracker = provider->state;
    int32_t counted_ranks_left = MOST_COUNTED_IN_A_LOOK;
    tracker_forget(tracker);
    const struct snapshot *snapshot = tracker_snapshot(tracker);
    provider->incomplete = snapshot ? list_gap(tracker) : "out of memory";
    for (size_t i = 0; snapshot && i < snapshot->communicator_count; i++)
        if (mq_exhausted(tracker->reader) ||
            !add_communicator(tracker, &snapshot->communicators[i], &counted_ranks_left))
            break;
    if (!provider->incomplete && !provider->communicator_count)
        provider->incomplete = tracker->process.sessions
                                   ? "its session has made no communicator yet; let it run further"
                                   : corrupt;
}
