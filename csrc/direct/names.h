/* A hash table from names to numbers. It points at the names, which must outlive it. */
#ifndef MPIQUEUES_NAMES_H
#define MPIQUEUES_NAMES_H

#include <stddef.h>
#include <stdint.h>

struct mq_name {
    const char *text; /* Null in a free slot. */
    uint32_t length, hash;
    uint64_t value;
};

struct mq_names {
    struct mq_name *slots;
    size_t capacity, count;
};

/* A key for the first `length` bytes of `text`. */
struct mq_name mq_name_key(const char *text, size_t length);
const struct mq_name *mq_names_find(const struct mq_names *names, struct mq_name key);
/* A name that is already there keeps its value. Without memory, the name is left out. */
void mq_names_add(struct mq_names *names, struct mq_name key, uint64_t value);

#endif
