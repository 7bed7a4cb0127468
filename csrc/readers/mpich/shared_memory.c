/* A sender takes a cell from its own list of free ones, fills it, and adds it to the receiver's inbox. The
 * receiver takes it out, handles it, and only then puts it back on that list. So a cell that is in neither
 * place is in some rank's hands, and its message shows in no queue. With no free cell, a send is postponed.
 *
 * Each pair of virtual interfaces (VCIs) has cells and inboxes of its own, which MPICH calls a transport. */
#include "shared_memory.h"
#include "search.h"
#include <stdlib.h>

enum { MAX_VCIS = 64, MAX_CELLS = 1 << 16, MAX_LOCAL_RANKS = 1 << 16, MAX_POSTPONED = 1 << 22 };

/* In MPIDI_POSIX_eager_iqueue_global, and in each of its transports. */
enum { VCI_COUNT = 0, SLAB_SIZE = 4, INBOXES_IN_SLAB = 8, FIRST_SLAB = 16, MORE_SLABS = 24, TRANSPORTS = 32 };
enum { CELL_COUNT = 0, CELL_SIZE = 4, INBOXES = 8, OWN_INBOX = 16, POOL = 24, TRANSPORT_SIZE = 32 };
/* In a transport's pool of cells. */
enum { POOL_CELL_SIZE = 0, POOL_CELL_COUNT = 16, POOL_RANKS = 32, LISTS_FOR_A_RANK = 40, POOL_RANK = 56 };
enum { POOL_CELLS = 80, FREE_LISTS = 96 };
/* An inbox and a free list are both queues. They link cells by their offsets in the slab, plus one. */
enum { HEAD = 0, TAIL = 64, QUEUE_KIND = 128, QUEUE_SIZE = 192, ONE_TAKER = 2, MANY_TAKERS = 3 };
enum { OWN_LINK = 0, HOME_LIST = 8, NEXT_CELL = 16 };
/* In MPIDI_POSIX_global, which starts with the state of each VCI. */
enum { HEADER_POOL = 0, POSTPONED = 8, PARTLY_RECEIVED = 16, VCI_SIZE = 128 };
enum {
    VCIS_IN_USE = MAX_VCIS * VCI_SIZE + 4,
    MAPPING = MAX_VCIS * VCI_SIZE + 288,
    MAPPING_SIZE = MAPPING + 16
};

struct transport {
    uint64_t slab, inboxes, free_lists;
    uint64_t cell_count; /* Of each free list. */
    uint64_t lists_for_a_rank;
};

struct reading {
    struct mpich *mpich;
    uint64_t unsent, unread, digest;
    uint32_t *postponed; /* For each peer. */
};

static uint64_t size_at(const struct mpich *mpich, uint64_t object, int offset)
{
    return (uint32_t)mpich_int(mpich, object, offset);
}

static uint64_t queue_at(uint64_t queues, uint64_t index)
{
    return queues + index * QUEUE_SIZE;
}

/* Either all ranks are on one node, where a rank's place is its world rank, or each is alone on its own. */
static int32_t local_size(const struct mpich *mpich)
{
    return mpich->node_count == 1 ? mpich->world_size : 1;
}

static int32_t local_rank(const struct mpich *mpich)
{
    return mpich->node_count == 1 ? mpich->world_rank : 0;
}

static bool load_transport(const struct mpich *mpich, uint64_t global, uint64_t from, uint64_t to,
                           struct transport *transport)
{
    uint64_t address = global + TRANSPORTS + (from * MAX_VCIS + to) * TRANSPORT_SIZE;
    uint64_t number = from * size_at(mpich, global, VCI_COUNT) + to, ranks = (uint64_t)local_size(mpich);
    uint64_t slab_size = size_at(mpich, global, SLAB_SIZE);
    transport->slab = mpich_word(mpich, global, number ? MORE_SLABS : FIRST_SLAB) + number * slab_size;
    transport->inboxes = mpich_word(mpich, address, INBOXES);
    uint64_t own_inbox = queue_at(transport->inboxes, (uint64_t)local_rank(mpich));
    if (transport->inboxes != transport->slab + size_at(mpich, global, INBOXES_IN_SLAB) ||
        queue_at(transport->inboxes, ranks) != transport->slab + slab_size ||
        mpich_word(mpich, address, OWN_INBOX) != own_inbox)
        return false;
    uint64_t pool = mpich_word(mpich, address, POOL);
    transport->cell_count = size_at(mpich, address, CELL_COUNT);
    transport->free_lists = mpich_word(mpich, pool, FREE_LISTS);
    transport->lists_for_a_rank = mpich_word(mpich, pool, LISTS_FOR_A_RANK);
    return transport->cell_count > 0 && transport->cell_count <= MAX_CELLS &&
           mpich_word(mpich, pool, POOL_CELL_COUNT) == transport->cell_count &&
           mpich_word(mpich, pool, POOL_CELL_SIZE) == size_at(mpich, address, CELL_SIZE) &&
           mpich_word(mpich, pool, POOL_RANKS) == ranks &&
           mpich_int(mpich, pool, POOL_RANK) == local_rank(mpich) &&
           mpich_word(mpich, pool, POOL_CELLS) == transport->slab &&
           (transport->lists_for_a_rank == 1 || transport->lists_for_a_rank == 2) &&
           queue_at(transport->free_lists, ranks * transport->lists_for_a_rank) == transport->inboxes &&
           mpich_int(mpich, own_inbox, QUEUE_KIND) == ONE_TAKER;
}

static bool is_transport_table(const struct mpich *mpich, uint64_t address)
{
    struct transport first;
    uint64_t count = size_at(mpich, address, VCI_COUNT);
    return count > 0 && count <= MAX_VCIS && load_transport(mpich, address, 0, 0, &first);
}

static bool is_vci(const struct mpich *mpich, uint64_t address)
{
    enum { HEADER_SIZE = 1040, HEADERS_IN_A_BLOCK = 1024 };
    uint64_t pool = mpich_word(mpich, address, HEADER_POOL);
    return pool && pool % 8 == 0 && mpich_word(mpich, address, PARTLY_RECEIVED) &&
           mpich_word(mpich, pool, 0) == HEADER_SIZE && mpich_word(mpich, pool, 8) == HEADERS_IN_A_BLOCK;
}

static bool is_vci_table(const struct mpich *mpich, uint64_t address)
{
    enum { READY = 8, READY_MARK = 0x12345678 };
    uint64_t count = size_at(mpich, address, VCIS_IN_USE);
    return count > 0 && count <= MAX_VCIS && is_vci(mpich, address) &&
           mpich_int(mpich, mpich_word(mpich, address, MAPPING), READY) == READY_MARK;
}

/* The cell that a link names, or 0. */
static uint64_t cell_at(const struct mpich *mpich, const struct transport *transport, uint64_t link)
{
    if (!link || link > transport->free_lists - transport->slab)
        return 0;
    uint64_t cell = transport->slab + link - 1;
    return mpich_word(mpich, cell, OWN_LINK) == link ? cell : 0;
}

/* A cell goes back to the end of its list, and keeps its last message. So nearly every send changes the
 * digest, but a whole turn of equal messages does not: it can show progress, and never that there is none. */
static void add_to_digest(struct reading *reading, uint64_t cell)
{
    enum { DIGESTED = 128 }; /* The envelope, and the start of the data. */
    const uint64_t multiplier = 0x9e3779b97f4a7c15;
    for (int offset = 0; offset < DIGESTED; offset += 8) {
        uint64_t product = (reading->digest ^ mpich_word(reading->mpich, cell, offset)) * multiplier;
        reading->digest = product ^ product >> 32;
    }
}

static bool count_free_cells(struct reading *reading, const struct transport *transport, uint64_t list,
                             uint64_t *count)
{
    const struct mpich *mpich = reading->mpich;
    uint64_t queue = queue_at(transport->free_lists, list);
    int32_t kind = mpich_int(mpich, queue, QUEUE_KIND);
    *count = 0;
    for (uint64_t link = mpich_word(mpich, queue, HEAD); link; ++*count) {
        uint64_t cell = cell_at(mpich, transport, link);
        if (!cell || size_at(mpich, cell, HOME_LIST) != list || *count == transport->cell_count)
            return false;
        add_to_digest(reading, cell);
        link = mpich_word(mpich, cell, NEXT_CELL);
    }
    return kind == ONE_TAKER || kind == MANY_TAKERS;
}

/* Of one free list's cells, up to `wanted`. Other ranks change their inboxes as these are read, so a walk
 * that goes astray only finds fewer. */
static uint64_t count_delivered_cells(const struct mpich *mpich, const struct transport *transport,
                                      uint64_t list, uint64_t wanted)
{
    uint64_t ranks = (uint64_t)local_size(mpich), found = 0;
    uint64_t steps_left = ranks * transport->lists_for_a_rank * transport->cell_count;
    for (uint64_t rank = 0; rank < ranks && found < wanted; rank++) {
        uint64_t inbox = queue_at(transport->inboxes, rank), last = mpich_word(mpich, inbox, TAIL), own = 0;
        uint64_t link = mpich_word(mpich, inbox, HEAD);
        for (uint64_t cell; steps_left && (cell = cell_at(mpich, transport, link)); steps_left--) {
            own += size_at(mpich, cell, HOME_LIST) == list;
            if (link == last) {
                found += own;
                break;
            }
            link = mpich_word(mpich, cell, NEXT_CELL);
        }
    }
    return found;
}

static bool read_transport(struct reading *reading, const struct transport *transport)
{
    const struct mpich *mpich = reading->mpich;
    uint64_t rank = (uint64_t)local_rank(mpich), inbox = queue_at(transport->inboxes, rank);
    /* A sender sets the tail before the head. */
    reading->unread += mpich_word(mpich, inbox, HEAD) || mpich_word(mpich, inbox, TAIL);
    for (uint64_t i = 0; i < transport->lists_for_a_rank; i++) {
        uint64_t list = rank * transport->lists_for_a_rank + i, free_count;
        if (!count_free_cells(reading, transport, list, &free_count))
            return false;
        uint64_t taken = transport->cell_count - free_count;
        if (count_delivered_cells(mpich, transport, list, taken) == taken)
            continue;
        /* A second list has the cells in which ranks of other NUMA domains send to this one. */
        if (i == 0)
            reading->unsent++;
        else
            reading->unread++;
    }
    return true;
}

static bool read_postponed(struct reading *reading, uint64_t first)
{
    enum { HEADER_POINTER = 32, HEADER = 40, DESTINATION = 848, PREVIOUS = 896, NEXT = 904 };
    const struct mpich *mpich = reading->mpich;
    uint64_t count = 0;
    for (uint64_t send = first, next; send; send = next) {
        uint64_t peer = size_at(mpich, send, DESTINATION);
        next = mpich_word(mpich, send, NEXT);
        if (mpich_word(mpich, send, HEADER_POINTER) != send + HEADER || peer >= (uint64_t)local_size(mpich) ||
            mpich_word(mpich, next ? next : first, PREVIOUS) != send || next == first ||
            ++count > MAX_POSTPONED)
            return false;
        reading->postponed[peer]++;
    }
    reading->unsent += count;
    return true;
}

static bool read_vci(struct reading *reading, uint64_t vci)
{
    const struct mpich *mpich = reading->mpich;
    if (!is_vci(mpich, vci))
        return false;
    /* For each peer, the receive into which the cells of a long message are being copied. */
    uint64_t receives = mpich_word(mpich, vci, PARTLY_RECEIVED);
    for (int peer = 0; peer < local_size(mpich); peer++)
        reading->unread += mpich_word(mpich, receives, 8 * peer) != 0;
    return read_postponed(reading, mpich_word(mpich, vci, POSTPONED));
}

static bool read_all(struct reading *reading)
{
    static const struct mpich_variable transport_table = {"shm-transports", "MPIDI_POSIX_eager_iqueue_global",
                                                          is_transport_table, true};
    static const struct mpich_variable vci_table = {"shm-vcis", "MPIDI_POSIX_global", is_vci_table, true};
    struct mpich *mpich = reading->mpich;
    uint64_t transports = mpich_find_variable(mpich, &transport_table);
    uint64_t vcis = transports ? mpich_find_variable(mpich, &vci_table) : 0;
    uint64_t faults = mpich->reader->faults, count = size_at(mpich, transports, VCI_COUNT);
    if (!vcis || size_at(mpich, vcis, VCIS_IN_USE) != count || count > MAX_VCIS)
        return false;
    /* Both must speak of one mapping, which ends with the first slab. */
    if (mpich_word(mpich, vcis, MAPPING) + size_at(mpich, vcis, MAPPING_SIZE) !=
        mpich_word(mpich, transports, FIRST_SLAB) + size_at(mpich, transports, SLAB_SIZE))
        return false;
    for (uint64_t from = 0; from < count; from++) {
        if (!read_vci(reading, vcis + from * VCI_SIZE))
            return false;
        for (uint64_t to = 0; to < count; to++) {
            struct transport transport;
            if (!load_transport(mpich, transports, from, to, &transport) ||
                !read_transport(reading, &transport))
                return false;
        }
    }
    return mpich->reader->faults == faults && !mq_exhausted(mpich->reader);
}

static void put_reading(const struct reading *reading, struct mq_facts *facts)
{
    const uint64_t exact_in_json = ((uint64_t)1 << 48) - 1;
    mq_put_list(facts, MQ_FIELD(process, transports));
    for (int32_t peer = 0; peer < reading->mpich->world_size; peer++) {
        mq_put_item_object(facts);
        mq_put_number(facts, MQ_FIELD(transport, world_peer), peer);
        mq_put_text(facts, MQ_FIELD(transport, name), "mpich-shm");
        mq_put_text(facts, MQ_FIELD(transport, device), "memory");
        mq_put_choice(facts, MQ_FIELD(transport, state), MQ_CONNECTED);
        mq_put_unsigned(facts, MQ_FIELD(transport, queued), reading->postponed[peer]);
        mq_put_end(facts);
    }
    mq_put_end(facts);
    /* Nothing counts the arrivals. */
    mq_put_object(facts, MQ_FIELD(process, transit));
    mq_put_unsigned(facts, MQ_FIELD(transit, unsent), reading->unsent);
    mq_put_unsigned(facts, MQ_FIELD(transit, unread), reading->unread);
    mq_put_unsigned(facts, MQ_FIELD(transit, digest), reading->digest & exact_in_json);
    mq_put_end(facts);
}

bool mpich_put_shared_memory(struct mpich *mpich, const struct mpich_snapshot *snapshot)
{
    if (mpich->series != MPICH_5_0 || mpich->is_ch3 || mpich_uses_netmod(mpich, snapshot) ||
        mpich->world_size > MAX_LOCAL_RANKS)
        return false;
    /* MPI_Mprobe polls once more after it has taken its message, which is then in no queue. */
    struct reading reading = {.mpich = mpich, .unread = snapshot->has_probed_message};
    reading.postponed = calloc((size_t)mpich->world_size, sizeof *reading.postponed);
    /* A rank by itself has only communicators of one, which match a message as it is sent. */
    bool is_read = reading.postponed && (mpich->world_size == 1 || read_all(&reading));
    if (is_read)
        put_reading(&reading, &mpich->provider->facts);
    free(reading.postponed);
    return is_read;
}

bool mpich_read_own_inbox(struct mpich *mpich, const struct mpich_snapshot *snapshot,
                          struct mpich_inbox *inbox)
{
    uint32_t postponed = 0;
    struct reading reading = {
        .mpich = mpich, .unread = snapshot->has_probed_message, .postponed = &postponed};
    if (mpich->series != MPICH_5_0 || mpich->node_count != mpich->world_size || !read_all(&reading))
        return false;
    *inbox = (struct mpich_inbox){reading.unsent, reading.unread, reading.digest};
    return true;
}
