#include "footprints.h"
#include "../state.h"
#include <errno.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum { PAGE = 4096, PAGES_AT_ONCE = 128 };

bool mqt_make_footprint(struct mqt_footprint *footprint, mqt_word buffer, int64_t count,
                        struct mqt_datatype *type)
{
    int64_t reach, base = (int64_t)buffer;
    if (count <= 0 || !type || !type->segment_count ||
        __builtin_mul_overflow(count - 1, type->extent, &reach))
        return false;
    int64_t start = type->segments->start, end = type->segments[type->segment_count - 1].end;
    int64_t stride = type->extent < 0 ? -type->extent : type->extent;
    base += reach < 0 ? reach : 0;
    bool is_solid = type->segment_count == 1 && (count == 1 || stride <= end - start);
    *footprint = (struct mqt_footprint){
        .low = base + start,
        .high = base + (count - 1) * stride + end,
        .type = is_solid ? NULL : type,
        .base = base,
        .count = is_solid || !stride ? 1 : count,
        .stride = stride ? stride : 1,
    };
    return true;
}

int64_t mqt_count_pieces(const struct mqt_footprint *footprint)
{
    return footprint->type ? footprint->count * (int64_t)footprint->type->segment_count : 1;
}

static struct mqt_segment piece_of(const struct mqt_footprint *footprint, int64_t index)
{
    if (!footprint->type)
        return (struct mqt_segment){footprint->low, footprint->high};
    int64_t each = (int64_t)footprint->type->segment_count;
    int64_t place = footprint->base + index / each * footprint->stride;
    const struct mqt_segment *segment = &footprint->type->segments[index % each];
    return (struct mqt_segment){place + segment->start, place + segment->end};
}

static bool item_touches(const struct mqt_datatype *type, int64_t start, int64_t end)
{
    size_t first = 0, last = type->segment_count; /* Find the first segment that ends after `start`. */
    while (first < last) {
        size_t middle = (first + last) / 2;
        if (type->segments[middle].end > start)
            last = middle;
        else
            first = middle + 1;
    }
    return first < type->segment_count && type->segments[first].start < end;
}

static bool touches(const struct mqt_footprint *footprint, struct mqt_segment piece, int64_t *steps)
{
    const struct mqt_datatype *type = footprint->type;
    if (piece.end <= footprint->low || piece.start >= footprint->high)
        return false;
    if (!type)
        return true;
    int64_t start = piece.start - footprint->base, end = piece.end - footprint->base;
    int64_t item = (start - type->segments[type->segment_count - 1].end) / footprint->stride;
    for (item = item < 0 ? 0 : item; item < footprint->count && --*steps > 0; item++) {
        int64_t place = item * footprint->stride;
        if (place + type->segments->start >= end)
            break;
        if (item_touches(type, start - place, end - place))
            return true;
    }
    return false;
}

bool mqt_overlap(const struct mqt_footprint *one, const struct mqt_footprint *other, int64_t *steps)
{
    bool has_fewer = mqt_count_pieces(one) <= mqt_count_pieces(other);
    const struct mqt_footprint *coarse = has_fewer ? one : other, *fine = has_fewer ? other : one;
    for (int64_t i = 0; i < mqt_count_pieces(coarse) && --*steps > 0; i++)
        if (touches(fine, piece_of(coarse, i), steps))
            return true;
    return false;
}

static bool read_safely(const struct iovec *places, size_t count, void *copy, size_t size)
{
    struct iovec into = {copy, size};
    int error = errno;
    bool is_read = !count || process_vm_readv(getpid(), &into, 1, places, count, 0) == (ssize_t)size;
    errno = error;
    return is_read;
}

/* The kernel is asked for a byte of each page, so that a bad address is an error and not a crash. */
static bool is_readable(const struct mqt_footprint *footprint)
{
    struct iovec places[PAGES_AT_ONCE];
    char bytes[PAGES_AT_ONCE];
    size_t count = 0;
    int64_t last_page = -1;
    for (int64_t i = 0; i < mqt_count_pieces(footprint); i++) {
        struct mqt_segment piece = piece_of(footprint, i);
        for (int64_t page = piece.start / PAGE; page <= (piece.end - 1) / PAGE; page++) {
            if (page == last_page)
                continue;
            int64_t address = page * PAGE > piece.start ? page * PAGE : piece.start;
            places[count++] = (struct iovec){mqt_pointer((uint64_t)address), 1};
            last_page = page;
            if (count == PAGES_AT_ONCE && !read_safely(places, count, bytes, count))
                return false;
            count %= PAGES_AT_ONCE;
        }
    }
    return read_safely(places, count, bytes, count);
}

static uint64_t stir(uint64_t sum, uint64_t word)
{
    sum = (sum ^ word) * 0x9E3779B97F4A7C15u;
    return sum ^ sum >> 32;
}

/* In four lanes, which the processor works on at once. */
static uint64_t add_bytes(uint64_t sum, const char *bytes, size_t size)
{
    uint64_t words[4], lanes[4] = {sum, 1, 2, 3};
    for (; size >= sizeof words; bytes += sizeof words, size -= sizeof words) {
        memcpy(words, bytes, sizeof words);
        for (int i = 0; i < 4; i++)
            lanes[i] = stir(lanes[i], words[i]);
    }
    memset(words, 0, sizeof words);
    memcpy(words, bytes, size);
    for (int i = 0; i < 4; i++)
        sum = stir(sum, stir(lanes[i], words[i]));
    return sum;
}

bool mqt_checksum(const struct mqt_footprint *footprint, uint64_t *checksum)
{
    if (footprint->low < PAGE || !is_readable(footprint))
        return false;
    *checksum = 0;
    for (int64_t i = 0; i < mqt_count_pieces(footprint); i++) {
        struct mqt_segment piece = piece_of(footprint, i);
        *checksum =
            add_bytes(*checksum, mqt_pointer((uint64_t)piece.start), (size_t)(piece.end - piece.start));
    }
    return true;
}

size_t mqt_copy_beginning(const struct mqt_footprint *footprint, unsigned char *copy, size_t size)
{
    struct mqt_segment piece = piece_of(footprint, 0);
    size = (size_t)(piece.end - piece.start) < size ? (size_t)(piece.end - piece.start) : size;
    return read_safely(&(struct iovec){mqt_pointer((uint64_t)piece.start), size}, 1, copy, size) ? size : 0;
}
