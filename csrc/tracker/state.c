#include "state.h"
#include "functions.h"
#include "memory.h"
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

bool mqt_threaded;
int mqt_locked;
uint64_t mqt_generation = 1;
unsigned mqt_changes;
uint64_t mqt_small_tag_hashes[MQT_SMALL_TAGS];

#define FIELD(record, type, name) {#record "." #name, offsetof(struct mqt_##record, name), sizeof(type)},
#define RECORD(record, LIST) {#record, 0, sizeof(struct mqt_##record)}, LIST(FIELD, FIELD, record)
static const struct mqt_field fields[] = {MQT_RECORDS(RECORD)};

void mqt_wait_for_lock(void)
{
    /* The holder needs some tens of nanoseconds, unless it has lost its CPU. */
    for (unsigned spins = 0; __atomic_load_n(&mqt_locked, __ATOMIC_RELAXED) ||
                             __atomic_exchange_n(&mqt_locked, 1, __ATOMIC_ACQUIRE);
         spins++)
        if (spins > 1000)
            sched_yield();
}

static bool has_unseen_calls;

void mqt_note_unseen_calls(void)
{
    __atomic_store_n(&has_unseen_calls, true, __ATOMIC_SEQ_CST);
    struct mqt_process *process = __atomic_load_n(&mqt_process, __ATOMIC_SEQ_CST);
    if (process)
        MQT_PUBLISH(process->unseen_calls, true);
}

/* The tables are copied because a core leaves out read-only data, and a dump holds only the chunks. */
bool mqt_create_state(void)
{
    if (mqt_process)
        return true;
    void *table = mqt_allocate(1, sizeof fields);
    mqt_name *names = mqt_allocate(MQT_NAME_COUNT, sizeof *names);
    struct mqt_process *process = mqt_allocate(1, sizeof *process);
    mpiqueues_tracker.failed = !table || !names || !process;
    if (!table || !names || !process)
        return false;
    for (int i = 1; i < MQT_NAME_COUNT; i++)
        (void)snprintf(names[i], sizeof *names, "%s", mqt_names[i]);
    for (int tag = 0; tag < MQT_SMALL_TAGS; tag++)
        mqt_small_tag_hashes[tag] = mqt_mix(tag);
    process->thread_level = process->world_rank = process->world_size = MQT_NONE;
    process->keeps_partners = true;
    process->recent_length = MQT_RECENT;
    process->history_length = MQT_HISTORY;
    process->name_count = MQT_NAME_COUNT;
    process->names = mqt_address(names);
    gethostname(process->host, sizeof process->host - 1);
    mpiqueues_tracker.fields = mqt_address(memcpy(table, fields, sizeof fields));
    mpiqueues_tracker.field_count = sizeof fields / sizeof *fields;
    __atomic_store_n(&mqt_process, process, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&has_unseen_calls, __ATOMIC_SEQ_CST))
        process->unseen_calls = true;
    MQT_PUBLISH(mpiqueues_tracker.process, mqt_address(process));
    return true;
}
