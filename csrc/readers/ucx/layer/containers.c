#include "containers.h"

struct ucx_walk ucx_walk(struct mq_reader *reader, uint64_t head)
{
    return (struct ucx_walk){.reader = reader, .head = head, .link = head};
}

/* Brent's method: a circle comes back to a landmark that is moved at each power of two. */
bool ucx_move(struct ucx_walk *walk, uint64_t link)
{
    if (!link || link == walk->landmark || mq_exhausted(walk->reader))
        return false;
    walk->steps++;
    if ((walk->steps & (walk->steps - 1)) == 0)
        walk->landmark = link;
    walk->link = link;
    return true;
}

bool ucx_is_linked(struct mq_reader *reader, uint64_t link)
{
    uint64_t next = mq_read_word(reader, link + 8);
    return next && mq_read_word(reader, next) == link;
}

bool ucx_next_in_list(struct ucx_walk *walk)
{
    if (!ucx_is_linked(walk->reader, walk->link))
        return false;
    uint64_t next = mq_read_word(walk->reader, walk->link + 8);
    walk->whole = next == walk->head;
    return !walk->whole && ucx_move(walk, next);
}

/* The last element's `next` is garbage, and so is an empty queue's `first`. */
bool ucx_next_in_queue(struct ucx_walk *walk)
{
    uint64_t last = mq_read_word(walk->reader, walk->head + 8);
    walk->whole = walk->link == last;
    return last && !walk->whole && ucx_move(walk, mq_read_word(walk->reader, walk->link));
}
