#include "windows.h"
#include "groups.h"

static void put_lock(struct mq_facts *facts, const struct partner *partner)
{
    mq_put_object(facts, MQ_FIELD(partner, lock));
    mq_put_flag(facts, MQ_FIELD(lock, exclusive), partner->lock == MQT_EXCLUSIVE_LOCK);
    mq_put_flag(facts, MQ_FIELD(lock, accessed), partner->accessed);
    mq_put_flag(facts, MQ_FIELD(lock, acquired), partner->acquired);
    mq_put_flag(facts, MQ_FIELD(lock, releasing), partner->releasing);
    mq_put_site(facts, MQ_FIELD(lock, site), partner->site);
    mq_put_end(facts);
}

static bool put_partner(const struct tracker *tracker, const struct communicator *window,
                        const struct partner *partner)
{
    struct mq_facts *facts = tracker->facts;
    int32_t world_peer = tracker_world_rank(tracker, window->group, partner->rank);
    bool has_lock = partner->lock && !partner->unchecked;
    if (partner->lock > MQT_EXCLUSIVE_LOCK || (world_peer < 0 && partner->rank != MQT_ANY))
        return false;
    if (!has_lock && !partner->unflushed && !partner->starts && !partner->posts)
        return true;
    mq_put_item_object(facts);
    if (partner->rank != MQT_ANY)
        mq_put_number(facts, MQ_FIELD(partner, world_peer), world_peer);
    if (has_lock)
        put_lock(facts, partner);
    if (partner->unflushed >= 0)
        mq_put_number(facts, MQ_FIELD(partner, unflushed), partner->unflushed);
    mq_put_unsigned(facts, MQ_FIELD(partner, starts), partner->starts);
    mq_put_unsigned(facts, MQ_FIELD(partner, completes), partner->completes);
    mq_put_unsigned(facts, MQ_FIELD(partner, posts), partner->posts);
    mq_put_end(facts);
    return !facts->full;
}

bool tracker_put_partners(const struct tracker *tracker, const struct communicator *window)
{
    if (window->space != MQT_WINDOW || !tracker->process.keeps_partners || window->flaws & MQT_LOST_EPOCH)
        return true;
    size_t first = tracker->facts->count;
    int32_t size = tracker_group_size(tracker, window->group);
    struct partner partner = {.next = window->partners};
    bool sound = true;
    mq_put_list(tracker->facts, MQ_FIELD(communicator, partners));
    /* There is at most one for each rank and one for all, so a longer list loops. */
    for (int32_t count = 0; sound && partner.next; count++)
        sound = count <= size && !mq_exhausted(tracker->reader) &&
                LOAD(tracker, partner, partner.next, 0, &partner) && put_partner(tracker, window, &partner);
    mq_put_end(tracker->facts);
    if (!sound)
        tracker->facts->count = first;
    return sound;
}
