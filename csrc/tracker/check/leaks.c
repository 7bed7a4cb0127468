#include "leaks.h"
#include "../memory.h"
#include "../table.h"
#include "journal.h"

enum { MOST_HANDLES = 1 << 18 };
/* A program may keep a few dozen handles for its whole run. They grow if it makes more as it communicates. */
enum { MANY = 100, MANY_ROUNDS = 32 };

struct maker {
    uint32_t function;
    int64_t live, most;
    int64_t rounds;     /* How often `most` has risen, with communication in between. */
    uint64_t transfers; /* When it last did. */
};

uint64_t mqt_transfers;

static struct mqt_table by_site, by_handle; /* Both lead to a maker. */

void mqt_count_freed(mqt_word handle)
{
    struct maker *maker = mqt_get(&by_handle, handle);
    if (maker) {
        maker->live--;
        mqt_remove(&by_handle, handle, maker);
    }
}

void mqt_count_made(mqt_word handle, uint32_t function, uint64_t site)
{
    mqt_count_freed(handle); /* The MPI may hand out one object many times. */
    if (!site || by_handle.count == MOST_HANDLES)
        return;
    struct maker *maker = mqt_get(&by_site, site);
    maker = maker ? maker : mqt_allocate(1, sizeof *maker);
    if (!maker || !mqt_put(&by_site, site, maker) || !mqt_put(&by_handle, handle, maker))
        return;
    maker->function = function;
    if (++maker->live > maker->most) {
        maker->most = maker->live;
        maker->rounds += !maker->rounds || maker->transfers != mqt_transfers;
        maker->transfers = mqt_transfers;
    }
}

void mqt_journal_leaks(void)
{
    for (uint32_t i = 0; i < mqt_slot_count(&by_site) && mqt_journal_has_room(MQT_SUMMARIES); i++) {
        const struct maker *maker = by_site.slots[i].value;
        if (maker && (maker->live >= MANY || (maker->live >= MANY_ROUNDS && maker->rounds >= MANY_ROUNDS))) {
            mqt_journal_name(maker->function);
            MQT_LINE("leak", maker->function, by_site.slots[i].key, maker->live);
        }
    }
}
