/* What a walk found, as lines of JSON: ["EVENT",{FACTS}].
 *
 * An "operations" line is followed by binary columns; see queue.h. Unless the report is `buffered`, each line
 * goes to a file as soon as it is whole, so a library that crashes loses nothing before it. */
#ifndef MPIQUEUES_REPORT_H
#define MPIQUEUES_REPORT_H

#include "mqsx.h"
#include <stdbool.h>

#define MQ_MAX_REPORT ((size_t)1 << 30)
#define MQ_MAX_DEPTH 16

struct mq_report {
    int file;
    bool failed; /* Out of memory or over the limit: later lines are dropped. */
    bool buffered;
    char *line;
    size_t length, capacity, written;
    size_t whole; /* How much of `line` has been ended, and waits to be written. */
    int depth;
    char closers[MQ_MAX_DEPTH];
};

void mq_report_begin(struct mq_report *report, const char *event);
void mq_report_fact(void *report, const mqsx_fact *fact);
void mq_report_number(struct mq_report *report, const char *key, int64_t number);
/* Takes up to `limit` bytes, so the text needs no terminator. A null text is left out. */
void mq_report_text(struct mq_report *report, const char *key, const char *text, size_t limit);
void mq_report_end(struct mq_report *report);
/* Room for bytes that follow the line that was last ended, or null. */
void *mq_report_extend(struct mq_report *report, size_t size);
void mq_report_flush(struct mq_report *report);
void mq_report_release(struct mq_report *report);

#endif
