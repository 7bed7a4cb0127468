/* A provider's view of the target, through the callbacks of whichever host loaded it. */
#ifndef MPIQUEUES_READER_H
#define MPIQUEUES_READER_H

#include "mqs.h"
#include <stdbool.h>
#include <stdint.h>

/* Every read counts against this, so no walk of corrupt memory is endless. */
#ifndef MQ_MAX_READS
#define MQ_MAX_READS 100000000
#endif

struct mq_reader {
    mqs_process *process;
    mqs_image *image;
    const mqs_image_callbacks *image_callbacks;
    const mqs_process_callbacks *process_callbacks;
    int word; /* The size of a pointer: 4 or 8. */
    uint64_t reads;
    uint64_t faults; /* A failed read gives zeros and counts here: compare before and after. */
};

bool mq_read(struct mq_reader *reader, uint64_t address, size_t size, void *bytes);
/* An integer of 1, 2, 4 or 8 bytes, in the target's byte order. */
uint64_t mq_read_unsigned(struct mq_reader *reader, uint64_t address, int size);
int32_t mq_read_int(struct mq_reader *reader, uint64_t address);
uint64_t mq_read_word(struct mq_reader *reader, uint64_t address);
/* Up to a terminator, a fault or `size` - 1 bytes. Always terminates `text`, and returns it. */
char *mq_read_text(struct mq_reader *reader, uint64_t address, char *text, size_t size);
bool mq_exhausted(const struct mq_reader *reader);

uint64_t mq_symbol(struct mq_reader *reader, const char *name);                     /* 0 if absent */
int mq_field_offset(struct mq_reader *reader, const char *type, const char *field); /* -1 if absent */
int mq_type_size(struct mq_reader *reader, const char *type);                       /* 0 if absent */

#endif
