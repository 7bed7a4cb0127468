#include "groups.h"
#include <stdlib.h>

#define MAX_NESTING 64

enum { DENSE = 0x4, SPORADIC = 0x8, STRIDED = 0x10, BITMAP = 0x20 };

int32_t ompi_group_size(const struct ompi *ompi, uint64_t group)
{
    int32_t size = ompi_is(ompi, group, CLASS_GROUP) ? ompi_int(ompi, group, ompi->group.size) : -1;
    return size >= 0 && size < MQSX_MAX_RANKS ? size : -1;
}

static int32_t rank_of_proc(const struct ompi *ompi, uint64_t proc)
{
    uint64_t rank;
    bool ours = true;
    if (!(proc & 1)) {
        if (!ompi_is(ompi, proc, CLASS_PROC))
            return OMPI_UNREADABLE;
        int name = ompi->classes[CLASS_LIST_ITEM].size;
        ours = (uint32_t)ompi_int(ompi, proc, name) == ompi->job;
        rank = (uint32_t)ompi_int(ompi, proc, name + 4);
    } else if (ompi->reader->word == 4) { /* A peer not yet connected has its name packed in the pointer. */
        rank = proc >> 1;
    } else {
        ours = (uint32_t)proc == ((ompi->job & 0xffff0000) | (ompi->job & 0x7fff) << 1 | 1);
        rank = proc >> 32;
    }
    if (!ours)
        return OMPI_OTHER_JOB;
    return rank < (uint64_t)ompi->world_size ? (int32_t)rank : OMPI_UNREADABLE;
}

/* The rank in the parent of a sparse group's member, or -1. */
static int64_t rank_in_parent(const struct ompi *ompi, uint64_t group, int32_t flags, int64_t rank)
{
    uint64_t data = group + (uint64_t)ompi->group.sparse, faults = ompi->reader->faults;
    if (flags & STRIDED)
        return ompi_int(ompi, data, 0) + rank * ompi_int(ompi, data, 4);
    uint64_t items = ompi_word(ompi, data, 0);
    int32_t count = ompi_int(ompi, data, ompi->reader->word);
    for (int32_t i = 0; i < count && i < MQSX_MAX_RANKS && ompi->reader->faults == faults; i++) {
        if (flags & SPORADIC) { /* Runs of a first rank and a length. */
            int32_t length = ompi_int(ompi, items, 8 * i + 4);
            if (rank < length)
                return ompi_int(ompi, items, 8 * i) + rank;
            rank -= length;
        } else if (flags & BITMAP) {
            uint64_t byte = ompi_unsigned(ompi, items, i, 1);
            for (int bit = 0; bit < 8; bit++)
                if ((byte >> bit & 1) && rank-- == 0)
                    return 8 * (int64_t)i + bit;
        } else {
            break;
        }
    }
    return -1;
}

int32_t ompi_world_rank(const struct ompi *ompi, uint64_t group, int32_t member)
{
    int64_t rank = member;
    for (int depth = 0; depth < MAX_NESTING && rank >= 0 && rank < ompi_group_size(ompi, group); depth++) {
        int32_t flags = ompi_int(ompi, group, ompi->group.flags);
        if (flags & DENSE)
            return rank_of_proc(ompi, ompi_word(ompi, ompi_word(ompi, group, ompi->group.procs),
                                                (int)rank * ompi->reader->word));
        rank = rank_in_parent(ompi, group, flags, rank);
        group = ompi_word(ompi, group, ompi->group.parent);
    }
    return OMPI_UNREADABLE;
}

uint64_t ompi_group_proc(const struct ompi *ompi, uint64_t group, int32_t rank)
{
    if (!(ompi_int(ompi, group, ompi->group.flags) & DENSE))
        return 0;
    uint64_t proc = ompi_word(ompi, ompi_word(ompi, group, ompi->group.procs), rank * ompi->reader->word);
    return !(proc & 1) && ompi_is(ompi, proc, CLASS_PROC) ? proc : 0;
}

void ompi_put_group(const struct ompi *ompi, mq_ranks_field field, uint64_t group)
{
    int32_t size = ompi_group_size(ompi, group), done = 0;
    int32_t *ranks = size >= 0 ? malloc(((size_t)size + 1) * sizeof *ranks) : NULL;
    if (!ranks)
        return;
    while (done < size && (ranks[done] = ompi_world_rank(ompi, group, done)) != OMPI_UNREADABLE)
        done++;
    if (done == size)
        mq_put_ranks(&ompi->provider->facts, field, ranks, (size_t)size);
    free(ranks);
}
