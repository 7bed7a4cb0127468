#include "streams.h"
#include "../memory.h"
#include "journal.h"
#include <stdlib.h>
#include <string.h>

/* A program may use a new tag for every message. Past this many, only each peer's totals are kept. */
enum { MOST_CHANNELS = 1 << 17 };
/* Most loops have a period that divides this length, so that their blocks are all alike. */
enum { BLOCK = 60, MOST_HELD = 1 << 16, MOST_NUMBERED = 1 << 16 };
/* Of a message's items, so that sizes that vary do not make every use a new one. */
enum { MOST_ITEMS = 64 };

struct entry {
    uint64_t order;
    uint32_t use;
};

struct mqt_stream {
    /* Blocks from number `first` on have been `repeats` times the same, which the journal has yet to say. */
    uint64_t first, repeats, block;
    const struct mqt_thread *thread;
    struct entry *held; /* What follows those, in order. */
    size_t count, capacity;
    bool has_ended;
};

struct numbering {
    struct mqt_table by_hash;
    uint64_t count;
};

bool mqt_lost_types;

static size_t channel_count;

static uint64_t key_of(int peer, int tag)
{
    return (uint64_t)(uint32_t)peer << 32 | (uint32_t)tag;
}

struct mqt_channel *mqt_channel_of(struct mqt_communicator *comm, int peer, int tag)
{
    uint64_t key = key_of(peer, tag);
    struct mqt_channel *channel = mqt_get(&comm->channels, key);
    if (channel)
        return channel;
    /* One that began later would have missed messages. */
    comm->has_all_channels_made |= channel_count == MOST_CHANNELS;
    channel = comm->has_all_channels_made ? NULL : mqt_allocate(1, sizeof *channel);
    if (!channel || !mqt_put(&comm->channels, key, channel))
        return NULL;
    *channel = (struct mqt_channel){.peer = peer, .tag = tag};
    channel_count++;
    return channel;
}

void mqt_release_channels(struct mqt_communicator *comm)
{
    for (uint32_t i = 0; i < mqt_slot_count(&comm->channels); i++) {
        struct mqt_channel *channel = comm->channels.slots[i].value;
        for (int side = 0; channel && side < 2; side++) {
            if (channel->streams[side])
                free(channel->streams[side]->held);
            free(channel->streams[side]);
        }
        mqt_release(channel, sizeof *channel);
    }
    channel_count -= comm->channels.count;
    mqt_clear(&comm->channels);
}

static bool has_room(enum mqt_detail detail)
{
    mqt_lost_types |= !mqt_journal_has_room(detail);
    return mqt_journal_has_room(detail);
}

/* Sets `number`, to 0 if there is no room. Returns whether it is new, so that the caller must define it. */
static bool assign(struct numbering *numbering, uint64_t hash, enum mqt_detail detail, uint64_t *number)
{
    *number = mqt_address(mqt_get(&numbering->by_hash, hash));
    if (*number || !has_room(detail))
        return false;
    if (numbering->by_hash.count == MOST_NUMBERED)
        mqt_clear(&numbering->by_hash);
    *number = ++numbering->count;
    mqt_put(&numbering->by_hash, hash, mqt_pointer(*number));
    return true;
}

static uint32_t signature_of(struct mqt_datatype *type)
{
    static struct numbering signatures;
    uint64_t hash = type->is_cut, number = 0;
    if (type->signature)
        return type->signature;
    for (int i = 0; i < type->field_count; i++) {
        hash = mqt_mix(mqt_mix(hash + (uint64_t)type->fields[i].count) + (uint64_t)type->fields[i].size);
        for (const char *letter = type->fields[i].name; *letter; letter++)
            hash = mqt_mix(hash + (unsigned char)*letter);
    }
    if (assign(&signatures, hash, MQT_TYPES, &number)) {
        MQT_LINE("signature", number, type->is_cut);
        for (int i = 0; i < type->field_count; i++)
            MQT_NUMBERS(type->fields[i].size, type->fields[i].count);
        for (int i = 0; i < type->field_count; i++)
            mqt_journal_text(type->fields[i].name);
    }
    return type->signature = (uint32_t)number;
}

uint32_t mqt_use_of(uint32_t function, uint64_t site, int64_t count, struct mqt_datatype *type)
{
    static struct numbering uses;
    if (count <= 0 || !type || !type->size || !type->field_count || !signature_of(type))
        return 0;
    uint64_t bytes = (uint64_t)type->size * (uint64_t)(count < MOST_ITEMS ? count : MOST_ITEMS), number = 0;
    uint64_t hash = mqt_mix(mqt_mix(mqt_mix(site) + bytes) + ((uint64_t)type->signature << 32 | function));
    if (assign(&uses, hash, MQT_TYPES, &number)) {
        mqt_journal_name(function);
        MQT_LINE("use", number, type->signature, bytes, function, site);
    }
    return (uint32_t)number;
}

void mqt_journal_pair(uint32_t sender, uint32_t receiver)
{
    static struct numbering pairs;
    uint64_t number = 0;
    if (sender && receiver && assign(&pairs, (uint64_t)sender << 32 | receiver, MQT_TYPES, &number))
        MQT_LINE("pair", sender, receiver);
}

static uint64_t block_of(const struct entry *entries, size_t count, enum mqt_detail detail)
{
    static struct numbering blocks;
    uint64_t hash = 0, number = 0;
    for (size_t i = 0; i < count; i++)
        hash = mqt_mix(hash + entries[i].use);
    if (assign(&blocks, hash, detail, &number)) {
        MQT_LINE("block", number);
        for (size_t i = 0; i < count; i++)
            MQT_NUMBERS(entries[i].use);
    }
    return number;
}

/* For a communicator's receives that are still open. */
struct search {
    const struct mqt_communicator *comm;
    const struct mqt_channel *channel; /* The only one that matters, or null. */
    struct mqt_table earliest;         /* By the peer and tag that they ask for. */
};

static bool may_match(const struct mqt_operation *receive, const struct mqt_channel *channel)
{
    return (receive->peer == MQT_ANY || receive->peer == channel->peer) &&
           (receive->tag == MQT_ANY || receive->tag == channel->tag);
}

static void note_if_open(void *record, void *context)
{
    struct mqt_operation *operation = record;
    struct search *search = context;
    bool is_open =
        operation->kind == MQT_MESSAGE || (operation->kind == MQT_RECEIVE && operation->state == MQT_PENDING);
    if (!is_open || operation->communicator != mqt_address(search->comm) ||
        (search->channel && !may_match(operation, search->channel)))
        return;
    uint64_t key = key_of(operation->peer, operation->tag);
    const struct mqt_operation *other = mqt_get(&search->earliest, key);
    if (!other || operation->order < other->order)
        mqt_put(&search->earliest, key, operation);
}

/* The caller clears the table. */
static struct mqt_table find_open_receives(const struct mqt_communicator *comm,
                                           const struct mqt_channel *channel)
{
    struct search search = {.comm = comm, .channel = channel};
    if (comm->operations)
        mqt_scan(MQT_OPERATIONS, sizeof(struct mqt_operation), note_if_open, &search);
    return search.earliest;
}

static bool holds_receives(const struct mqt_channel *channel, enum mqt_side side)
{
    return side == MQT_IN && channel->tag >= 0;
}

/* How many entries have their final place. A receive that is still open may yet come before the others. */
static size_t count_settled(const struct mqt_channel *channel, enum mqt_side side,
                            const struct mqt_table *open)
{
    const struct mqt_stream *stream = channel->streams[side];
    const uint64_t keys[] = {key_of(channel->peer, channel->tag), key_of(channel->peer, MQT_ANY),
                             key_of(MQT_ANY, channel->tag), key_of(MQT_ANY, MQT_ANY)};
    size_t count = stream->count;
    for (size_t i = 0; holds_receives(channel, side) && i < sizeof keys / sizeof *keys; i++) {
        const struct mqt_operation *receive = mqt_get(open, keys[i]);
        while (receive && count && stream->held[count - 1].order > receive->order)
            count--;
    }
    return count;
}

static void put_blocks(const struct mqt_communicator *comm, const struct mqt_channel *channel,
                       enum mqt_side side, const struct mqt_stream *run, enum mqt_detail detail)
{
    if (run->repeats && run->block && has_room(detail))
        MQT_LINE("types", comm->id, channel->peer, channel->tag, side, run->first, run->repeats, run->block);
}

static void take_blocks(const struct mqt_communicator *comm, const struct mqt_channel *channel,
                        enum mqt_side side)
{
    struct mqt_stream *stream = channel->streams[side];
    struct mqt_table open = {0};
    if (holds_receives(channel, side))
        open = find_open_receives(comm, channel);
    size_t settled = count_settled(channel, side, &open), taken = 0;
    mqt_clear(&open);
    for (; taken + BLOCK <= settled; taken += BLOCK) {
        uint64_t block = block_of(stream->held + taken, BLOCK, MQT_TYPES);
        if (block != stream->block) {
            put_blocks(comm, channel, side, stream, MQT_TYPES);
            stream->first += stream->repeats;
            stream->repeats = 0;
            stream->block = block;
        }
        stream->repeats++;
    }
    stream->count -= taken;
    memmove(stream->held, stream->held + taken, stream->count * sizeof *stream->held);
}

void mqt_append_use(struct mqt_communicator *comm, int peer, int tag, enum mqt_side side, uint32_t use,
                    const struct mqt_operation *operation)
{
    struct mqt_channel *channel = mqt_channel_of(comm, peer, tag);
    if (channel && !channel->streams[side])
        channel->streams[side] = calloc(1, sizeof(struct mqt_stream));
    struct mqt_stream *stream = channel ? channel->streams[side] : NULL;
    comm->is_unordered |= channel && !stream;
    mqt_lost_types |= !stream;
    if (!stream || stream->has_ended)
        return;
    if (operation && mqt_threaded) { /* MPI does not order the calls of two threads. */
        comm->is_unordered |= stream->thread && stream->thread != operation->starter;
        stream->thread = operation->starter;
    }
    if (stream->count == stream->capacity) {
        size_t capacity = 2 * stream->capacity + 2;
        struct entry *held = capacity <= MOST_HELD ? realloc(stream->held, capacity * sizeof *held) : NULL;
        if (!held) {
            stream->count = 0;
            stream->has_ended = mqt_lost_types = true;
            return;
        }
        stream->held = held;
        stream->capacity = capacity;
    }
    struct entry entry = {operation ? operation->order : 0, use};
    size_t place = stream->count++;
    for (; place && stream->held[place - 1].order > entry.order; place--)
        stream->held[place] = stream->held[place - 1];
    stream->held[place] = entry;
    if (stream->count % BLOCK == 0)
        take_blocks(comm, channel, side);
}

static void put_streams(const struct mqt_communicator *comm, const struct mqt_channel *channel,
                        const struct mqt_table *open)
{
    for (int side = 0; side < 2; side++) {
        const struct mqt_stream *stream = channel->streams[side];
        if (!stream)
            continue;
        put_blocks(comm, channel, side, stream, MQT_SUMMARIES);
        struct mqt_stream rest = {.first = stream->first + stream->repeats, .repeats = 1};
        size_t settled = count_settled(channel, side, open);
        for (size_t done = 0; done < settled; done += BLOCK, rest.first++) {
            rest.block =
                block_of(stream->held + done, settled - done < BLOCK ? settled - done : BLOCK, MQT_SUMMARIES);
            put_blocks(comm, channel, side, &rest, MQT_SUMMARIES);
        }
    }
}

void mqt_journal_streams(const struct mqt_communicator *comm)
{
    if (comm->is_unordered || !comm->channels.count)
        return;
    struct mqt_table open = find_open_receives(comm, NULL);
    for (uint32_t i = 0; i < mqt_slot_count(&comm->channels); i++)
        if (comm->channels.slots[i].value)
            put_streams(comm, comm->channels.slots[i].value, &open);
    mqt_clear(&open);
}
