#include "history.h"
#include "../behaviour.h"
#include "journal.h"
#include <string.h>

/* A program's loops give the same blocks over and over. This many are remembered, and written only once. */
enum { MOST_REMEMBERED = 1 << 14 };

static struct {
    uint16_t plain; /* A large-count form matches the plain one on another rank. */
    bool is_uneven;
} functions[MQT_FUNCTION_COUNT];

static struct mqt_table blocks; /* From a block's hash to its number, counted from 1. */
static uint64_t block_count;

void mqt_prepare_history(void)
{
    for (int i = 1; i < MQT_FUNCTION_COUNT; i++) {
        bool is_large = strcmp(strrchr(mqt_names[i], '_'), "_c") == 0;
        functions[i].plain = (uint16_t)(i - is_large); /* Its row comes just before. */
        functions[i].is_uneven = mqt_is_uneven(i);
    }
}

static const struct mqt_collective *call_at(const struct mqt_communicator *comm, uint64_t sequence)
{
    return (const struct mqt_collective *)mqt_pointer(comm->history) + sequence % MQT_HISTORY;
}

static uint64_t hash_of(uint16_t function, uint16_t reduction, int32_t root, int64_t bytes)
{
    return mqt_mix((uint64_t)function << 48 | (uint64_t)reduction << 32 | (uint32_t)root) + (uint64_t)bytes;
}

/* Of what must be the same on every rank, as in `signature_of` of mpiqueues/proof/collectives.py. */
static uint64_t digest_of(const struct mqt_communicator *comm)
{
    uint64_t digest = comm->digest;
    for (uint64_t sequence = comm->journaled + 1; sequence <= comm->collective_count; sequence++) {
        const struct mqt_collective *call = call_at(comm, sequence);
        uint16_t plain = functions[call->function].plain;
        int64_t bytes = functions[call->function].is_uneven ? 0 : call->bytes;
        digest = mqt_mix(digest +
                         (comm->remote_group ? plain : hash_of(plain, call->reduction, call->root, bytes)));
    }
    return digest;
}

static void put_calls(const struct mqt_communicator *comm)
{
    uint64_t first = comm->journaled + 1, last = comm->collective_count;
    for (uint64_t sequence = first; sequence <= last; sequence++) {
        mqt_journal_name(call_at(comm, sequence)->function);
        mqt_journal_name(call_at(comm, sequence)->reduction);
    }
    MQT_LINE("calls", comm->id, first);
    for (uint64_t sequence = first; sequence <= last; sequence++)
        MQT_NUMBERS(call_at(comm, sequence)->site);
    mqt_journal_text("");
    for (uint64_t sequence = first; sequence <= last; sequence++) {
        const struct mqt_collective *call = call_at(comm, sequence);
        MQT_NUMBERS(call->function, call->reduction, call->root, call->bytes);
    }
}

static void put_block(const struct mqt_communicator *comm)
{
    if (comm->collective_count <= comm->journaled || !mqt_journal_has_room(MQT_SINGLE_CALLS))
        return;
    uint64_t hash = 0;
    for (uint64_t sequence = comm->journaled + 1; sequence <= comm->collective_count; sequence++) {
        const struct mqt_collective *call = call_at(comm, sequence);
        hash = mqt_mix(mqt_mix(hash + call->site) +
                       hash_of(call->function, call->reduction, call->root, call->bytes));
    }
    uint64_t number = mqt_address(mqt_get(&blocks, hash));
    if (number) {
        MQT_LINE("again", comm->id, comm->journaled + 1, number);
        return;
    }
    put_calls(comm);
    if (blocks.count == MOST_REMEMBERED)
        mqt_clear(&blocks);
    mqt_put(&blocks, hash, mqt_pointer(++block_count));
}

void mqt_journal_history(struct mqt_communicator *comm)
{
    if (comm->history) {
        put_block(comm);
        comm->digest = digest_of(comm);
    }
    comm->journaled = comm->collective_count;
}

void mqt_journal_last_history(const struct mqt_communicator *comm)
{
    if (!comm->history)
        return;
    put_block(comm);
    MQT_LINE("collectives", comm->id, comm->collective_count, digest_of(comm));
}
