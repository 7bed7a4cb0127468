#include "reader.h"
#include <stdio.h>

void mq_start_reading(struct mq_reader *reader)
{
    uint16_t one = 1, converted = 0;
    reader->process_callbacks->target_to_host(reader->process, &one, &converted, sizeof one);
    reader->swapped = converted != one;
    reader->reads = 0;
    memset(reader->line_keys, 0, sizeof reader->line_keys);
}

static bool fetch(struct mq_reader *reader, uint64_t address, size_t size, void *bytes)
{
    return !mq_exhausted(reader) && address == (mqs_address)address &&
           reader->process_callbacks->fetch(reader->process, (mqs_address)address, (int)size, bytes) ==
               MQS_OK;
}

/* Null if the bytes cross a line, or if the line cannot be read whole, as at the edge of a dump's chunk. */
static const unsigned char *from_line(struct mq_reader *reader, uint64_t address, size_t size)
{
    size_t offset = address % MQ_LINE, line = address / MQ_LINE % MQ_LINES;
    uint64_t start = address - offset;
    if (offset + size > MQ_LINE || mq_exhausted(reader))
        return NULL;
    if (reader->line_keys[line] != start + 1)
        reader->line_keys[line] = fetch(reader, start, MQ_LINE, reader->lines[line]) ? start + 1 : 0;
    return reader->line_keys[line] ? reader->lines[line] + offset : NULL;
}

bool mq_exhausted(const struct mq_reader *reader)
{
    return reader->reads >= MQ_MAX_READS;
}

bool mq_read(struct mq_reader *reader, uint64_t address, size_t size, void *bytes)
{
    reader->reads += 1 + size / 64;
    const unsigned char *cached = from_line(reader, address, size);
    if (cached)
        memcpy(bytes, cached, size);
    if (cached || fetch(reader, address, size, bytes))
        return true;
    memset(bytes, 0, size);
    reader->faults++;
    return false;
}

uint64_t mq_fetch_unsigned(struct mq_reader *reader, uint64_t address, int size)
{
    unsigned char bytes[8];
    if (size < 1 || size > 8 || !mq_read(reader, address, (size_t)size, bytes))
        return 0;
    return mq_decode(reader, bytes, size);
}

char *mq_read_text(struct mq_reader *reader, uint64_t address, char *text, size_t size)
{
    /* Aligned pieces never reach into an unmapped page past the string's end. */
    enum { PIECE = 32 };
    text[size - 1] = '\0';
    for (size_t done = 0; done < size - 1;) {
        size_t length = PIECE - (size_t)((address + done) % PIECE);
        if (length > size - 1 - done)
            length = size - 1 - done;
        if (!mq_read(reader, address + done, length, text + done) || memchr(text + done, 0, length))
            break;
        done += length;
    }
    return text;
}

uint64_t mq_symbol(struct mq_reader *reader, const char *name)
{
    mqs_address address = 0;
    return reader->image_callbacks->find_symbol(reader->image, name, &address) == MQS_OK ? address : 0;
}

uint64_t mq_stack_pointer(struct mq_reader *reader, int thread)
{
    char name[sizeof "mpiqueues_stack_-2147483648"];
    (void)snprintf(name, sizeof name, "mpiqueues_stack_%d", thread);
    return mq_symbol(reader, name);
}

/* The kernel's auxiliary vector lies above the main thread's frames, and below its environment, which must
 * stay out of recordings. It gives the size of a page and then the clock's rate. */
static bool is_auxiliary_vector(struct mq_reader *reader, uint64_t address)
{
    enum { PAGE_SIZE_KEY = 6, CLOCK_RATE_KEY = 17, CLOCK_RATE = 100 };
    return mq_read_word(reader, address) == PAGE_SIZE_KEY &&
           mq_read_word(reader, address + 16) == CLOCK_RATE_KEY &&
           mq_read_word(reader, address + 24) == CLOCK_RATE;
}

uint64_t mq_stack_length(struct mq_reader *reader, uint64_t start, uint64_t most)
{
    uint64_t length = 0, word;
    while (length < most && mq_read(reader, start + length, sizeof word, &word) &&
           !is_auxiliary_vector(reader, start + length))
        length += sizeof word;
    return length;
}

int mq_field_offset(struct mq_reader *reader, const char *type, const char *field)
{
    mqs_type *found = reader->image_callbacks->find_type(reader->image, type, MQS_LANGUAGE_C);
    return found ? reader->image_callbacks->field_offset(found, field) : -1;
}

int mq_type_size(struct mq_reader *reader, const char *type)
{
    mqs_type *found = reader->image_callbacks->find_type(reader->image, type, MQS_LANGUAGE_C);
    return found ? reader->image_callbacks->size_of(found) : 0;
}
