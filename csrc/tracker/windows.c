#include "windows.h"
#include "collectives.h"
#include "groups.h"

/* Under the lock. Null for a call that is aimed at nobody, as at MPI_PROC_NULL. */
static struct mqt_communicator *window_of(const struct mqt_call *call)
{
    return call->target != MQT_NONE || call->targets ? mqt_find(MQT_WINDOW, call->window) : NULL;
}

/* Takes the lock until `end`. A reader in between leaves the window's locks and epochs out. */
static struct mqt_communicator *begin(const struct mqt_call *call)
{
    mqt_lock();
    struct mqt_communicator *window = window_of(call);
    if (window)
        mqt_begin(window);
    return window;
}

static void end(struct mqt_communicator *window)
{
    if (window)
        mqt_end(window);
    mqt_unlock();
}

/* Null if there is no memory. */
static struct mqt_partner *partner_of(struct mqt_communicator *window, int rank)
{
    struct mqt_partner *partner = mqt_recall(&window->partner_table, (uint32_t)rank);
    if (partner)
        return partner;
    partner = mqt_allocate(1, sizeof *partner);
    if (!partner || !mqt_put(&window->partner_table, (uint32_t)rank, partner))
        return NULL;
    *partner = (struct mqt_partner){.next = window->partners, .rank = rank};
    MQT_PUBLISH(window->partners, mqt_address(partner));
    return partner;
}

/* With `next_partner`, these go through the partners that a call on `rank` concerns. */
static struct mqt_partner *first_partner(struct mqt_communicator *window, int rank)
{
    if (!window)
        return NULL;
    return rank == MQT_ANY ? mqt_pointer(window->partners)
                           : mqt_recall(&window->partner_table, (uint32_t)rank);
}

static struct mqt_partner *next_partner(const struct mqt_partner *partner, int rank)
{
    return rank == MQT_ANY ? mqt_pointer(partner->next) : NULL;
}

static void set_lock(struct mqt_partner *partner, enum mqt_lock_type type, bool unchecked, uint64_t site)
{
    partner->lock = type;
    partner->unchecked = unchecked;
    partner->site = site;
    partner->acquired = partner->releasing = false;
    partner->accessed = 0;
}

/* MPI_Win_lock_all locks each rank, which gets a record of that once there is something to say of it. */
static struct mqt_partner *locked_partner(struct mqt_communicator *window, int rank)
{
    struct mqt_partner *partner = partner_of(window, rank);
    if (partner && !partner->lock) {
        const struct mqt_partner *all = mqt_get(&window->partner_table, (uint32_t)MQT_ANY);
        if (all && all->lock)
            set_lock(partner, all->lock, all->unchecked, all->site);
    }
    return partner;
}

void mqt_aim_at_rank(struct mqt_call *call, mqt_word handle, int rank)
{
    mqt_lock();
    const struct mqt_communicator *window = mqt_find(MQT_WINDOW, handle);
    call->window = mqt_handle(handle);
    call->moment = window ? window->order : 0;
    call->target = window ? mqt_world_rank(mqt_pointer(window->group), rank) : MQT_NONE;
    call->untracked = call->target == MQT_NONE;
    mqt_unlock();
}

void mqt_aim_at(struct mqt_call *call, mqt_word handle, enum mqt_targets targets)
{
    mqt_lock();
    const struct mqt_communicator *window = mqt_find(MQT_WINDOW, handle);
    call->window = mqt_handle(handle);
    if (window) {
        call->moment = window->order;
        call->targets = targets == MQT_EVERYONE
                            ? window->group
                            : mqt_address(targets == MQT_ACCESS ? window->access : window->exposure);
    }
    call->untracked = !call->targets;
    mqt_unlock();
}

enum step { START, COMPLETE, POST };

static void count_step(struct mqt_communicator *window, const struct mqt_group *members, enum step step)
{
    for (int i = 0; i < members->size; i++) {
        int rank = mqt_rank_in(mqt_pointer(window->group), mqt_world_rank(members, i));
        struct mqt_partner *partner = rank == MQT_NONE ? NULL : partner_of(window, rank);
        if (!partner) {
            window->flaws |= MQT_LOST_EPOCH;
            return;
        }
        partner->starts += step == START;
        partner->completes += step == COMPLETE;
        partner->posts += step == POST;
    }
}

void mqt_open_epoch(struct mqt_call *call, mqt_word handle, enum mqt_targets targets, mqt_word group)
{
    mqt_lock();
    const struct mqt_handle *members = mqt_look_up(MQT_GROUP, group);
    struct mqt_communicator *window = mqt_find(MQT_WINDOW, handle);
    if (window) {
        struct mqt_group **epoch = targets == MQT_ACCESS ? &window->access : &window->exposure;
        mqt_begin(window);
        mqt_drop_group(*epoch);
        *epoch = members ? mqt_hold_group(mqt_pointer(members->group)) : NULL;
        if (*epoch)
            count_step(window, *epoch, targets == MQT_ACCESS ? START : POST);
        else
            window->flaws |= MQT_LOST_EPOCH;
    }
    end(window);
    mqt_aim_at(call, handle, targets);
}

void mqt_close_access(struct mqt_call *call)
{
    struct mqt_communicator *window = begin(call);
    if (window)
        count_step(window, window->access, COMPLETE);
    end(window);
}

void mqt_abandon_epoch(struct mqt_call *call)
{
    struct mqt_communicator *window = begin(call);
    if (window)
        window->flaws |= MQT_LOST_EPOCH;
    end(window);
}

void mqt_stepped(struct mqt_call *call, int result)
{
    if (result != 0)
        mqt_abandon_epoch(call);
}

void mqt_ask_for_lock(struct mqt_call *call, int rank, bool exclusive, int hints)
{
    struct mqt_communicator *window = begin(call);
    struct mqt_partner *partner = window ? partner_of(window, rank) : NULL;
    if (partner)
        set_lock(partner, exclusive ? MQT_EXCLUSIVE_LOCK : MQT_SHARED_LOCK, hints & mqt_abi.mode_nocheck,
                 call->site);
    end(window);
}

/* An MPI may put off taking any lock but that on the caller's own memory. */
void mqt_locked_window(struct mqt_call *call, int result, int rank)
{
    mqt_stepped(call, result);
    struct mqt_communicator *window = begin(call);
    if (window && (rank == window->rank || rank == MQT_ANY)) {
        struct mqt_partner *own = locked_partner(window, window->rank);
        if (own)
            own->acquired = true;
    }
    end(window);
}

void mqt_release_lock(struct mqt_call *call, int rank)
{
    struct mqt_communicator *window = begin(call);
    for (struct mqt_partner *each = first_partner(window, rank); each; each = next_partner(each, rank))
        each->releasing = true;
    end(window);
}

void mqt_unlocked_window(struct mqt_call *call, int result, int rank)
{
    mqt_stepped(call, result);
    struct mqt_communicator *window = begin(call);
    for (struct mqt_partner *each = first_partner(window, rank); each; each = next_partner(each, rank))
        if (each->releasing) { /* Or else another thread has locked it again. */
            set_lock(each, MQT_UNLOCKED, false, 0);
            each->unflushed = 0;
        }
    end(window);
}

static int64_t size_of(int64_t count, mqt_word type)
{
    mqt_lock();
    int64_t bytes = mqt_size_of(count, type);
    mqt_unlock();
    return bytes;
}

void mqt_access(struct mqt_call *call, mqt_word handle, int rank, int64_t count, mqt_word type)
{
    mqt_aim_at_rank(call, handle, rank);
    int64_t bytes = call->untracked ? 0 : size_of(count, type);
    struct mqt_communicator *window = begin(call);
    struct mqt_partner *partner = window ? locked_partner(window, rank) : NULL;
    if (partner)
        partner->unflushed = mqt_add_sizes(partner->unflushed, bytes);
    end(window);
}

/* An MPI may drop an operation that has no data, and so never take the lock for it. */
void mqt_accessed(struct mqt_call *call, int result, int rank, int64_t count, mqt_word type)
{
    if (result != 0 || call->untracked || size_of(count, type) <= 0)
        return;
    struct mqt_communicator *window = begin(call);
    struct mqt_partner *partner = first_partner(window, rank);
    if (partner && partner->lock && !partner->accessed)
        partner->accessed = ++window->order;
    end(window);
}

/* A flush says nothing of an operation that another thread made after it began. */
void mqt_flushed(struct mqt_call *call, int result, int rank)
{
    if (result != 0)
        return;
    struct mqt_communicator *window = begin(call);
    for (struct mqt_partner *each = first_partner(window, rank); each; each = next_partner(each, rank)) {
        each->acquired |= each->accessed && each->accessed <= call->moment;
        each->unflushed = 0;
    }
    end(window);
}

void mqt_fence(struct mqt_call *call, mqt_word handle)
{
    struct mqt_shape shape = {.measured = true};
    mqt_lock();
    const struct mqt_partner *each = first_partner(mqt_find(MQT_WINDOW, handle), MQT_ANY);
    for (; each; each = next_partner(each, MQT_ANY))
        shape.bytes = mqt_add_sizes(shape.bytes, each->unflushed);
    mqt_unlock();
    mqt_collective(call, MQT_BLOCKING, MQT_WINDOW, handle, &shape);
}

void mqt_fenced(int result, mqt_word handle)
{
    mqt_lock();
    struct mqt_partner *each = result == 0 ? first_partner(mqt_find(MQT_WINDOW, handle), MQT_ANY) : NULL;
    for (; each; each = next_partner(each, MQT_ANY))
        each->unflushed = 0;
    mqt_unlock();
}
