#include "reader.h"
#include <string.h>

bool mq_exhausted(const struct mq_reader *reader)
{
    return reader->reads >= MQ_MAX_READS;
}

bool mq_read(struct mq_reader *reader, uint64_t address, size_t size, void *bytes)
{
    reader->reads += 1 + size / 64;
    if (!mq_exhausted(reader) && address == (mqs_address)address &&
        reader->process_callbacks->fetch(reader->process, (mqs_address)address, (int)size, bytes) == MQS_OK)
        return true;
    memset(bytes, 0, size);
    reader->faults++;
    return false;
}

uint64_t mq_read_unsigned(struct mq_reader *reader, uint64_t address, int size)
{
    unsigned char bytes[8];
    union {
        uint8_t u8;
        uint16_t u16;
        uint32_t u32;
        uint64_t u64;
    } value = {.u64 = 0};
    if (size < 1 || size > 8 || !mq_read(reader, address, (size_t)size, bytes))
        return 0;
    reader->process_callbacks->target_to_host(reader->process, bytes, &value, size);
    return size == 1 ? value.u8 : size == 2 ? value.u16 : size == 4 ? value.u32 : value.u64;
}

int32_t mq_read_int(struct mq_reader *reader, uint64_t address)
{
    return (int32_t)mq_read_unsigned(reader, address, 4);
}

uint64_t mq_read_word(struct mq_reader *reader, uint64_t address)
{
    return mq_read_unsigned(reader, address, reader->word);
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
