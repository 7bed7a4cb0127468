/* Decide whether the tracker has queues for this process, and say what its threads are doing. */
#include "process.h"
#include "groups.h"
#include "snapshot.h"
#include <stdlib.h>
#include <string.h>

const char provider_version[] = "mpiqueues: the tracker, for any MPI";

int provider_open(struct mq_provider *provider)
{
    uint64_t root = mq_symbol(&provider->reader, "mpiqueues_tracker");
    if (!root)
        return mq_refuse(
            provider, MQSX_ABSENT,
            "this process is not being tracked; start the job as `mpirun ... mpiqueues track PROGRAM`");
    struct tracker *tracker = provider->state = calloc(1, sizeof *tracker);
    if (!tracker)
        return mq_refuse(provider, MQSX_NO_MEMORY, "out of memory");
    *tracker = (struct tracker){.provider = provider, .reader = &provider->reader, .facts = &provider->facts};
    int code = tracker_read_root(tracker, root);
    const struct process *process = &tracker->process;
    if (code != MQS_OK)
        return code;
    if (process->unknown_abi)
        return mq_refuse(provider, MQSX_UNSUPPORTED,
                         "the tracker does not know this MPI's binary interface, so it lets every call pass; "
                         "link the program with the libmpi of Open MPI or of the MPICH family");
    if (process->unseen_calls)
        return mq_refuse(
            provider, MQSX_UNSUPPORTED,
            "the program or a PMPI library calls the MPI in a way that the tracker cannot follow, "
            "such as through dlsym; have it call the MPI_ or PMPI_ functions by name");
    if (process->phase == MQT_NOT_INITIALIZED && process->sessions)
        return mq_refuse(
            provider, MQSX_PHASE,
            "the program uses MPI sessions, and the tracker knows of none that is open; let it run further");
    if (process->phase == MQT_FINALIZED && process->sessions)
        return mq_refuse(
            provider, MQSX_UNSUPPORTED,
            "the program uses MPI sessions, and the tracker ends with MPI_Finalize; call that last");
    if (process->phase == MQT_NOT_INITIALIZED)
        return mq_refuse(provider, MQSX_PHASE,
                         "this process has not called MPI_Init, so there are no queues; let it run further, "
                         "or attach to a rank");
    if (process->phase == MQT_INITIALIZING)
        return mq_refuse(provider, MQSX_PHASE,
                         "the rank is still in MPI_Init or MPI_Session_init, so there are no queues; if it "
                         "stays there, check "
                         "that every rank has started");
    return MQS_OK;
}

void provider_close(struct mq_provider *provider)
{
    tracker_forget(provider->state);
    free(provider->state);
}

/* Returns whether the thread is in MPI_Finalize. */
static bool put_activity(const struct tracker *tracker, const struct seen_thread *seen)
{
    struct mq_facts *facts = tracker->facts;
    const struct call *call = &seen->call;
    mqt_name function;
    if (!tracker_name(tracker, call->function, function))
        return false;
    mq_put_item_object(facts);
    mq_put_text(facts, MQ_FIELD(activity, function), function);
    mq_put_number(facts, MQ_FIELD(activity, thread), seen->thread.id);
    mq_put_site(facts, MQ_FIELD(activity, site), call->site);
    if (call->polling) {
        mq_put_flag(facts, MQ_FIELD(activity, polling), true);
        mq_put_unsigned(facts, MQ_FIELD(activity, polls), seen->thread.polls);
    }
    bool lost = call->targets && !tracker_put_group(tracker, MQ_FIELD(activity, targets), call->targets);
    if (tracker_is_world_rank(tracker, call->target))
        mq_put_number(facts, MQ_FIELD(activity, target), call->target);
    else
        lost |= call->target != MQT_NONE;
    if (call->window && (call->targets || call->target != MQT_NONE))
        mq_put_unsigned(facts, MQ_FIELD(activity, window), call->window);
    mq_put_flag(facts, MQ_FIELD(activity, untracked), call->untracked || lost);
    mq_put_end(facts);
    return strcmp(function, "MPI_Finalize") == 0;
}

static void put_python_sites(const struct tracker *tracker)
{
    enum { LONGEST_NAME = 1024 };
    struct mq_facts *facts = tracker->facts;
    uint64_t address = tracker->process.python_sites;
    struct python_site site;
    char file[LONGEST_NAME], function[LONGEST_NAME];
    mq_put_list(facts, MQ_FIELD(python, python_sites));
    for (int i = 0; i < MQT_MOST_PYTHON_SITES && LOAD(tracker, python_site, address, 0, &site); i++) {
        if (site.line <= 0 || !*mq_read_text(tracker->reader, site.file, file, sizeof file) ||
            !*mq_read_text(tracker->reader, site.function, function, sizeof function))
            break;
        mq_put_item_object(facts);
        mq_put_unsigned(facts, MQ_FIELD(python, address), address);
        mq_put_text(facts, MQ_FIELD(python, function), function);
        mq_put_text(facts, MQ_FIELD(python, file), file);
        mq_put_number(facts, MQ_FIELD(python, line), site.line);
        mq_put_end(facts);
        address = site.next;
    }
    mq_put_end(facts);
}

void tracker_put_process(struct tracker *tracker)
{
    static const unsigned phases[] = {MQ_PHASE_NOT_INITIALIZED, MQ_PHASE_INITIALIZING, MQ_PHASE_RUNNING,
                                      MQ_PHASE_FINALIZING, MQ_PHASE_FINALIZED};
    struct mq_facts *facts = tracker->facts;
    const struct process *process = &tracker->process;
    uint32_t phase = process->phase;
    /* Sessions may be at work before MPI_Init and after MPI_Finalize. */
    bool in_session = process->sessions && (phase == MQT_NOT_INITIALIZED || phase == MQT_FINALIZED);
    if (!tracker->readable || process->unknown_abi || process->unseen_calls || in_session)
        return;
    mq_put_flag(facts, MQ_FIELD(process, tracked), true);
    if (process->hooks)
        mq_put_flag(facts, MQ_FIELD(process, hooks), true);
    if (process->python_sites)
        put_python_sites(tracker);
    if (*process->host)
        mq_put_text(facts, MQ_FIELD(process, host), process->host);
    if (*process->mpi)
        mq_put_text(facts, MQ_FIELD(process, mpi), process->mpi);
    if (phase >= MQT_RUNNING && tracker_is_world_rank(tracker, process->world_rank)) {
        mq_put_number(facts, MQ_FIELD(process, world_rank), process->world_rank);
        mq_put_number(facts, MQ_FIELD(process, world_size), process->world_size);
    }
    if (phase >= MQT_RUNNING && !process->sessions)
        mq_put_choice(facts, MQ_FIELD(process, thread_level), (unsigned)process->thread_level);
    const struct snapshot *snapshot = tracker->started ? tracker_snapshot(tracker) : NULL;
    if (snapshot && snapshot->all_threads) {
        mq_put_unsigned(facts, MQ_FIELD(process, progress), snapshot->progress);
        mq_put_list(facts, MQ_FIELD(process, activities));
        /* MPICH 5 runs the callbacks of the parent communicator's attributes later still. */
        for (size_t i = 0; i < snapshot->thread_count; i++)
            if (!put_activity(tracker, &snapshot->threads[i]) && phase == MQT_FINALIZING &&
                !snapshot->threads[i].call.polling)
                phase = MQT_RUNNING;
        mq_put_end(facts);
    }
    mq_put_choice(facts, MQ_FIELD(process, phase), phases[phase]);
}
