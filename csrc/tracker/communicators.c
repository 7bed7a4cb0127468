#include "communicators.h"
#include "amounts.h"
#include "calls.h"
#include "check/buffers.h"
#include "check/check.h"
#include "check/leaks.h"
#include "groups.h"
#include "memory.h"
#include <stdio.h>
#include <string.h>

/* A peer may still be blocked on what this rank has freed, and then its counters explain why. */
enum { REMEMBERED = 8 };
enum { WORLD_CONTEXT = 1, SELF_CONTEXT = 2 };

struct mqt_table mqt_communicators[MQT_SPACES];

static struct mqt_communicator *spare, *latest_freed[REMEMBERED];
static struct mqt_table unions; /* How often each set of ranks has made one. */
static int bridges_under_way;
static bool have_bridges_overlapped;
static uint64_t added, freed;

void mqt_collect(struct mqt_communicator *comm)
{
    if (!comm->freed || comm->remembered || comm->operations)
        return;
    if (mqt_checking)
        mqt_journal_farewell(comm);
    MQT_PUBLISH(comm->space, 0);
    mqt_changes++;
    for (struct mqt_peer *peer = mqt_pointer(comm->peers), *next; peer; peer = next) {
        next = mqt_pointer(peer->next);
        mqt_release(mqt_pointer(peer->recent), MQT_RECENT * sizeof(struct mqt_envelope));
        mqt_release(peer, sizeof *peer);
    }
    for (struct mqt_partner *partner = mqt_pointer(comm->partners), *next; partner; partner = next) {
        next = mqt_pointer(partner->next);
        mqt_end_loans(&partner->loans, NULL);
        mqt_release(partner, sizeof *partner);
    }
    mqt_clear(&comm->peer_table);
    mqt_clear(&comm->partner_table);
    mqt_release(mqt_pointer(comm->null_sends), MQT_NULL_SENDS * sizeof(struct mqt_envelope));
    mqt_release(mqt_pointer(comm->matches), MQT_WILDCARD_MATCHES * sizeof(struct mqt_match));
    mqt_release_counts(comm);
    mqt_release(mqt_pointer(comm->history), MQT_HISTORY * sizeof(struct mqt_collective));
    mqt_drop_group(mqt_pointer(comm->group));
    mqt_drop_group(mqt_pointer(comm->remote_group));
    mqt_drop_group(comm->access);
    mqt_drop_group(comm->exposure);
    comm->spare = spare;
    spare = comm;
}

static void mark_freed(struct mqt_communicator *comm)
{
    if (comm->freed)
        return;
    mqt_remove(&mqt_communicators[comm->space], comm->handle, comm);
    comm->freed = comm->remembered = true;
    mqt_generation++;
    if (mqt_checking) {
        mqt_count_freed(comm->handle);
        for (struct mqt_partner *each = mqt_pointer(comm->partners); each; each = mqt_pointer(each->next))
            mqt_end_loans(&each->loans, NULL);
    }
    struct mqt_communicator **slot = &latest_freed[freed++ % REMEMBERED], *oldest = *slot;
    *slot = comm;
    if (oldest) {
        oldest->remembered = false;
        mqt_collect(oldest);
    }
}

/* Under the lock. Takes over the references to the groups. */
static void add(enum mqt_space space, const struct mqt_communicator *facts)
{
    struct mqt_communicator *previous = mqt_get(&mqt_communicators[space], facts->handle);
    if (previous) /* The thread that freed it has yet to say so. */
        mark_freed(previous);
    struct mqt_communicator *comm = spare ? spare : mqt_extend(MQT_COMMUNICATORS, sizeof *comm);
    if (!comm || !mqt_put(&mqt_communicators[space], facts->handle, comm))
        return;
    spare = comm->spare;
    *comm = *facts;
    comm->id = added++;
    if (mqt_checking && comm->site)
        mqt_count_made(comm->handle, mqt_self->inside->function, comm->site);
    comm->peer_count =
        ((struct mqt_group *)mqt_pointer(comm->remote_group ? comm->remote_group : comm->group))->size;
    mqt_changes++;
    MQT_PUBLISH(comm->space, space);
}

/* Fills in what the MPI knows of `facts->handle`. */
static bool describe(struct mqt_communicator *facts)
{
    char name[2 * sizeof facts->name] = "";
    int inter = 0, length = 0;
    mqt_word handle = facts->handle;
    if (handle == mqt_abi.null_comm)
        return false;
    if (mqt_abi.Comm_rank(handle, &facts->rank) != 0 || mqt_abi.Comm_test_inter(handle, &inter) != 0)
        return false;
    if (mqt_abi.Comm_get_name(handle, name, &length) == 0)
        memcpy(facts->name, name, sizeof facts->name - 1);
    facts->group = mqt_address(handle == mqt_abi.world ? mqt_world_group() : mqt_group_of(handle, false));
    facts->remote_group = mqt_address(inter ? mqt_group_of(handle, true) : NULL);
    return facts->group && (!inter || facts->remote_group);
}

static void add_described(mqt_word handle, uint64_t context, uint64_t site)
{
    struct mqt_communicator facts = {.handle = handle, .context = context, .site = site};
    if (!describe(&facts))
        return;
    mqt_lock();
    add(MQT_COMM, &facts);
    mqt_unlock();
}

void mqt_add_predefined(void)
{
    mqt_result parent;
    add_described(mqt_abi.world, WORLD_CONTEXT, 0);
    add_described(mqt_abi.self, SELF_CONTEXT, 0);
    const struct mqt_communicator *world = mqt_find(MQT_COMM, mqt_abi.world);
    if (world) {
        mqt_process->world_rank = world->rank;
        mqt_process->world_size = world->peer_count;
    }
    mqt_add_union(0, mqt_abi.Comm_get_parent(&parent), (mqt_word)&parent, 0);
}

static uint64_t child_context(const struct mqt_operation *collective)
{
    const struct mqt_communicator *parent = collective ? mqt_pointer(collective->communicator) : NULL;
    return parent && parent->context ? mqt_mix(mqt_mix(parent->context) + collective->sequence) : 0;
}

void mqt_add_copy(const struct mqt_call *call, int result, enum mqt_space space, mqt_word pointer,
                  const char *name)
{
    if (result != 0 || !call->operation)
        return;
    const struct mqt_communicator *parent = mqt_pointer(call->operation->communicator);
    struct mqt_communicator facts = {
        .rank = parent->rank,
        .handle = space == MQT_FILE ? *(const mqt_word *)pointer : mqt_handle_at(pointer, 0),
        .context = child_context(call->operation),
        .site = call->site,
        .group = parent->group,
        .remote_group = parent->remote_group,
    };
    (void)snprintf(facts.name, sizeof facts.name, "%s%s", space == MQT_FILE ? "file " : "", name);
    mqt_lock();
    mqt_hold_group(mqt_pointer(facts.group));
    mqt_hold_group(mqt_pointer(facts.remote_group));
    add(space, &facts);
    mqt_unlock();
}

void mqt_add_child(const struct mqt_call *call, int result, mqt_word pointer)
{
    if (result == 0)
        add_described(mqt_handle_at(pointer, 0), child_context(call->operation), call->site);
}

void mqt_add_union(uint64_t site, int result, mqt_word pointer, uint64_t salt)
{
    if (result != 0)
        return;
    struct mqt_communicator facts = {.handle = mqt_handle_at(pointer, 0), .site = site};
    if (!describe(&facts))
        return;
    const struct mqt_group *local = mqt_pointer(facts.group), *remote = mqt_pointer(facts.remote_group);
    /* A sum, because the two sides see the groups the other way round. */
    uint64_t key = mqt_mix(mqt_mix(local->hash) + (remote ? mqt_mix(remote->hash) : 0)) ^ salt;
    mqt_lock();
    uint64_t count = mqt_address(mqt_get(&unions, key)) + 1;
    if (mqt_put(&unions, key, mqt_pointer(count)))
        facts.context = mqt_mix(mqt_mix(key) + count);
    add(MQT_COMM, &facts);
    mqt_unlock();
}

void mqt_start_bridge(void)
{
    mqt_lock();
    have_bridges_overlapped |= ++bridges_under_way > 1;
    mqt_unlock();
}

/* Bridges are numbered as they return. Once two threads have been making them at once, that order may differ
 * between ranks, so later ones get no context and are joined with nothing. */
void mqt_add_bridge(uint64_t site, int result, mqt_word pointer)
{
    mqt_lock();
    bool is_in_order = !have_bridges_overlapped;
    mqt_unlock();
    if (is_in_order)
        mqt_add_union(site, result, pointer, 0);
    else if (result == 0)
        add_described(mqt_handle_at(pointer, 0), 0, site);
    mqt_lock();
    bridges_under_way--;
    mqt_unlock();
}

/* Threads may build on one group at once, in any order, as long as the parents or the tags differ. */
uint64_t mqt_salt_of_tag(mqt_word comm, int tag)
{
    mqt_lock();
    const struct mqt_communicator *parent = mqt_find(MQT_COMM, comm);
    uint64_t context = parent ? parent->context : 0;
    mqt_unlock();
    return mqt_mix(mqt_mix(context) + (uint32_t)tag);
}

uint64_t mqt_salt_of_text(int result, mqt_word text)
{
    uint64_t salt = 1;
    for (const unsigned char *next = mqt_pointer(text); result == 0 && next && *next; next++)
        salt = mqt_mix(salt + *next);
    return salt;
}

void mqt_rename(int result, enum mqt_space space, mqt_word handle, mqt_word name)
{
    mqt_lock();
    struct mqt_communicator *comm = result == 0 ? mqt_find(space, handle) : NULL;
    if (comm) {
        mqt_begin(comm);
        (void)snprintf(comm->name, sizeof comm->name, "%s%s", space == MQT_WINDOW ? "window " : "",
                       (const char *)name);
        mqt_end(comm);
    }
    mqt_unlock();
}

void mqt_note_freed(const struct mqt_call *call, int result)
{
    if (result != 0 || !call->operation)
        return;
    mqt_lock();
    mark_freed(mqt_pointer(call->operation->communicator));
    mqt_unlock();
}
