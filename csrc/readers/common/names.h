/* Texts that many operations share, such as a datatype's name, each kept once under a number. */
#ifndef MPIQUEUES_NAMES_H
#define MPIQUEUES_NAMES_H

#include <stddef.h>
#include <stdint.h>

enum { MQ_NAME_BUCKETS = 1024 };

struct mq_names {
    char **texts;      /* By number. Number 0 is the empty text, and means unknown. */
    uint32_t *earlier; /* The number before this one in its bucket. */
    size_t count, text_capacity, earlier_capacity;
    uint32_t latest[MQ_NAME_BUCKETS];
};

/* Returns 0 for an empty text, or when there is no room. */
uint32_t mq_names_add(struct mq_names *names, const char *text);
const char *mq_names_text(const struct mq_names *names, uint32_t number);
void mq_names_release(struct mq_names *names);

#endif
