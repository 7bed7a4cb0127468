/* Strings that the host needs from a target before any library is loaded. */
#ifndef MPIQUEUES_PEEK_H
#define MPIQUEUES_PEEK_H

#include "target.h"

typedef void mq_string_sink(void *context, const char *text);

/* Follows `indirection` pointers from a symbol: 0 for a char[], 1 for a char *, and 2 for a
 * null-terminated char **. Strings that are empty, unreadable or too long are passed over. */
void mq_peek_strings(const struct mq_target *target, const struct mq_abi *abi, const char *symbol,
                     int indirection, mq_string_sink *sink, void *context);

#endif
