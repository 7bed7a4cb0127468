/* Decode the table by which a CPython code object maps instructions to lines. The interpreter's own function
 * for this also reads caches that other threads may be changing. */
#ifndef MPIQUEUES_TRACKER_LINE_TABLES_H
#define MPIQUEUES_TRACKER_LINE_TABLES_H

#include <stddef.h>
#include <stdint.h>

struct mqt_line_table {
    const uint8_t *bytes;
    size_t size, used;
    int64_t line; /* At first, the code's first line. */
};

/* The line of the instruction `offset` bytes into the code, or 0. The table is that of Python 3.`minor`. */
int32_t mqt_line_at(struct mqt_line_table *table, int minor, int64_t offset);

#endif
