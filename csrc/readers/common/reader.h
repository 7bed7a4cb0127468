/* A provider's view of the target, through the callbacks of whichever host loaded it. */
#ifndef MPIQUEUES_READER_H
#define MPIQUEUES_READER_H

#include "mqs.h"
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Every read counts against this, so no walk of corrupt memory is endless. */
#ifndef MQ_MAX_READS
#define MQ_MAX_READS 200000000
#endif

/* Integers are read through a small cache of lines, which spares most calls to the host. */
enum { MQ_LINE = 64, MQ_LINES = 512 };

struct mq_reader {
    mqs_process *process;
    mqs_image *image;
    const mqs_image_callbacks *image_callbacks;
    const mqs_process_callbacks *process_callbacks;
    int word; /* The size of a pointer: 4 or 8. */
    uint64_t reads;
    uint64_t faults;              /* A failed read gives zeros and counts here: compare before and after. */
    bool swapped;                 /* The target's byte order is not ours. */
    uint64_t line_keys[MQ_LINES]; /* A line's address plus one. They last until `mq_start_reading`. */
    unsigned char lines[MQ_LINES][MQ_LINE];
};

/* Forgets the lines and renews the budget, since the target may have run. */
void mq_start_reading(struct mq_reader *reader);

bool mq_read(struct mq_reader *reader, uint64_t address, size_t size, void *bytes);
uint64_t mq_fetch_unsigned(struct mq_reader *reader, uint64_t address, int size);

/* An integer of 1, 2, 4 or 8 bytes from a copy of the target's memory. */
static inline uint64_t mq_decode(const struct mq_reader *reader, const void *bytes, int size)
{
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
    switch (size) {
    case 2:
        memcpy(&u16, bytes, sizeof u16);
        return reader->swapped ? __builtin_bswap16(u16) : u16;
    case 4:
        memcpy(&u32, bytes, sizeof u32);
        return reader->swapped ? __builtin_bswap32(u32) : u32;
    case 8:
        memcpy(&u64, bytes, sizeof u64);
        return reader->swapped ? __builtin_bswap64(u64) : u64;
    default:
        return *(const uint8_t *)bytes;
    }
}

/* An integer of 1, 2, 4 or 8 bytes, in the target's byte order. */
static inline uint64_t mq_read_unsigned(struct mq_reader *reader, uint64_t address, int size)
{
    size_t offset = address % MQ_LINE, line = address / MQ_LINE % MQ_LINES;
    if (reader->line_keys[line] != address - offset + 1 || offset + (unsigned)size > MQ_LINE ||
        reader->reads + 1 >= MQ_MAX_READS)
        return mq_fetch_unsigned(reader, address, size);
    reader->reads++;
    return mq_decode(reader, reader->lines[line] + offset, size);
}

static inline int32_t mq_read_int(struct mq_reader *reader, uint64_t address)
{
    return (int32_t)mq_read_unsigned(reader, address, 4);
}

static inline uint64_t mq_read_word(struct mq_reader *reader, uint64_t address)
{
    return mq_read_unsigned(reader, address, reader->word);
}

/* Up to a terminator, a fault or `size` - 1 bytes. Always terminates `text`, and returns it. */
char *mq_read_text(struct mq_reader *reader, uint64_t address, char *text, size_t size);
bool mq_exhausted(const struct mq_reader *reader);

/* Of the n-th thread, from 0. It is 0 past the last, and while the process runs. */
uint64_t mq_stack_pointer(struct mq_reader *reader, int thread);
/* How many bytes of frames can be read from an aligned place in a stack of 64-bit words, up to `most`. */
uint64_t mq_stack_length(struct mq_reader *reader, uint64_t start, uint64_t most);
uint64_t mq_symbol(struct mq_reader *reader, const char *name);                     /* 0 if absent */
int mq_field_offset(struct mq_reader *reader, const char *type, const char *field); /* -1 if absent */
int mq_type_size(struct mq_reader *reader, const char *type);                       /* 0 if absent */

#endif
