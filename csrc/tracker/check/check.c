#include "check.h"
#include "../abi.h"
#include "../functions.h"
#include "../memory.h"
#include "../modules.h"
#include "../sessions.h"
#include "history.h"
#include "journal.h"
#include "leaks.h"
#include "streams.h"
#include <sched.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

struct instant_site {
    uint32_t function;
    int64_t unsettled;
};

bool mqt_has_check;

static int64_t left_out; /* Freed communicators for which the journal had no room. */
static struct mqt_table instant_sites, instant_variables; /* Both lead to an instant_site. */
static int64_t settled_elsewhere;                         /* Through a copy of the handle. */

static int64_t now(void)
{
    struct timespec time = {0};
    clock_gettime(CLOCK_REALTIME, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

void mqt_start_check(void)
{
    static const char *const job_variables[] = {"PMIX_NAMESPACE", "SLURM_STEP_ID"};
    if (mqt_checking) /* MPI has been started before, with a session. */
        return;
    mqt_has_check = mqt_open_journal();
    if (!mqt_checking)
        return;
    MQT_LINE("process", getpid(), mqt_process->world_rank, mqt_process->world_size, now());
    mqt_journal_text(mqt_process->host);
    for (size_t i = 0; i < sizeof job_variables / sizeof *job_variables; i++) {
        const char *job = getenv(job_variables[i]);
        if (job) {
            mqt_journal_line("job");
            mqt_journal_text(job);
            break;
        }
    }
    mqt_find_check_queries();
    mqt_prepare_history();
    mqt_journal_line(""); /* A line without its end is not believed. */
    mqt_flush_journal();
}

void mqt_note_instant_request(uint32_t function, uint64_t caller, mqt_word address)
{
    struct instant_site *site = mqt_get(&instant_sites, caller);
    if (!site)
        site = mqt_allocate(1, sizeof *site);
    if (!site || !mqt_put(&instant_sites, caller, site) || !mqt_put(&instant_variables, address, site))
        return;
    site->function = function;
    site->unsettled++;
}

void mqt_settle_instant_request(mqt_word address)
{
    struct instant_site *site = mqt_get(&instant_variables, address);
    if (site) {
        site->unsettled--;
        mqt_remove(&instant_variables, address, site);
    } else {
        settled_elsewhere++;
    }
}

static void put_group(const struct mqt_communicator *comm, const struct mqt_group *group)
{
    if (!group)
        return;
    MQT_LINE("group", comm->id, group->size);
    for (int i = 0; i < group->run_count; i++)
        MQT_NUMBERS(group->items[i].start, group->items[i].first, group->items[i].stride);
}

static void put_communicator(void *record, void *context)
{
    const struct mqt_communicator *comm = record;
    (void)context;
    if (!comm->space)
        return;
    MQT_LINE("communicator", comm->id, comm->space, comm->context, comm->flaws, comm->site);
    mqt_journal_text(comm->name);
    put_group(comm, mqt_pointer(comm->group));
    put_group(comm, mqt_pointer(comm->remote_group));
    mqt_journal_last_history(comm);
    for (const struct mqt_peer *peer = mqt_pointer(comm->peers); peer; peer = mqt_pointer(peer->next))
        MQT_LINE("peer", comm->id, peer->rank, peer->sent, peer->received, peer->sent_digest,
                 peer->received_digest);
    if (comm->is_unordered)
        MQT_LINE("unordered", comm->id);
    for (uint32_t i = 0; i < mqt_slot_count(&comm->channels); i++) {
        const struct mqt_channel *channel = comm->channels.slots[i].value;
        if (channel && channel->tag >= 0 && mqt_journal_has_room(MQT_SUMMARIES))
            MQT_LINE("tag", comm->id, channel->peer, channel->tag, channel->sent, channel->received,
                     channel->site);
    }
    mqt_journal_streams(comm);
    for (const struct mqt_partner *each = mqt_pointer(comm->partners); each; each = mqt_pointer(each->next))
        if (each->lock)
            MQT_LINE("lock", comm->id, each->rank, each->site);
}

void mqt_journal_farewell(struct mqt_communicator *comm)
{
    if (mqt_journal_has_room(MQT_SUMMARIES))
        put_communicator(comm, NULL);
    else
        left_out++;
    mqt_release_channels(comm);
}

static void put_operation(const char *word, const struct mqt_operation *operation)
{
    const struct mqt_communicator *comm = mqt_pointer(operation->communicator);
    bool is_collective = operation->kind == MQT_COLLECTIVE;
    uint32_t function = is_collective ? operation->function : MQT_NO_NAME;
    mqt_journal_name(function);
    MQT_LINE(word, comm->id, operation->kind, function, operation->peer, operation->tag, operation->site,
             operation->state != MQT_PENDING);
}

void mqt_journal_freed_receive(const struct mqt_operation *receive)
{
    if (mqt_journal_has_room(MQT_SINGLE_CALLS))
        put_operation("freed", receive);
}

static void put_if_unfinished(void *record, void *context)
{
    const struct mqt_operation *operation = record;
    (void)context;
    if (!operation->kind || operation->kind == MQT_NOTHING)
        return;
    /* One that MPI_Request_get_status has found complete is still to be waited for. */
    bool is_active = operation->state != MQT_INACTIVE;
    bool has_failed = operation->doubtful && !operation->cancelling;
    if (operation->kind == MQT_MESSAGE || (operation->request && is_active && !has_failed))
        put_operation("unfinished", operation);
}

static void put_python_sites(void)
{
    const struct mqt_python_site *site = mqt_pointer(mqt_process->python_sites);
    for (; site && mqt_journal_has_room(MQT_SUMMARIES); site = mqt_pointer(site->next)) {
        MQT_LINE("python", mqt_address(site), site->line);
        mqt_journal_text(mqt_pointer(site->function));
        mqt_journal_text(mqt_pointer(site->file));
    }
}

static void put_last_state(void)
{
    const struct mqt_process *process = mqt_process;
    MQT_LINE("last", settled_elsewhere, left_out);
    mqt_scan(MQT_COMMUNICATORS, sizeof(struct mqt_communicator), put_communicator, NULL);
    mqt_scan(MQT_OPERATIONS, sizeof(struct mqt_operation), put_if_unfinished, NULL);
    for (uint32_t i = 0; i < mqt_slot_count(&instant_sites); i++) {
        const struct instant_site *site = instant_sites.slots[i].value;
        if (!site || !site->unsettled)
            continue;
        mqt_journal_name(site->function);
        MQT_LINE("instant", site->function, site->unsettled, instant_sites.slots[i].key);
    }
    for (const struct mqt_module *module = mqt_modules(); module; module = module->next) {
        MQT_LINE("module", module->start, module->size, module->bias);
        mqt_journal_text(module->path);
    }
    put_python_sites();
    mqt_journal_leaks();
    if (mqt_lost_types)
        mqt_journal_line("untyped");
    MQT_LINE("end", now(), process->phase != MQT_RUNNING, process->bypassed, process->exhausted,
             process->strangers, process->phase >= MQT_FINALIZING && mqt_has_sessions(),
             process->unseen_calls);
    mqt_journal_line("");
    mqt_flush_journal();
}

void mqt_finish_check(void)
{
    mqt_lock();
    put_last_state();
    mqt_unlock();
}

/* A later destructor may still call MPI_Finalize, whose state then replaces this one. The lock may never come
 * free, if a signal handler called `exit`. */
__attribute__((destructor)) static void at_exit(void)
{
    enum { ATTEMPTS = 1000 };
    if (!mqt_checking || mqt_process->phase == MQT_FINALIZED || !mqt_owns_journal())
        return;
    for (int i = 0; i < ATTEMPTS; i++) {
        if (!__atomic_exchange_n(&mqt_locked, 1, __ATOMIC_ACQUIRE)) {
            put_last_state();
            mqt_unlock();
            return;
        }
        sched_yield();
    }
}
