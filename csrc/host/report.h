/* What a walk found, as lines of JSON: ["EVENT",{FACTS}].
 *
 * After the last line may come a zero byte, and the binary columns of long queues; see queue.h. */
#ifndef MPIQUEUES_REPORT_H
#define MPIQUEUES_REPORT_H

#include "mqsx.h"
#include <stdbool.h>

#define MQ_MAX_REPORT ((size_t)1 << 30)
#define MQ_MAX_DEPTH 16

struct mq_buffer {
    char *bytes;
    size_t length, capacity;
};

struct mq_report {
    /* Unless the report is `buffered`, each line goes here as soon as it is whole, so a library that crashes
     * loses nothing before it. With no file, which is -1, the report stays in `text`. */
    int file;
    bool failed; /* Out of memory or over the limit: later lines are dropped. */
    bool buffered;
    struct mq_buffer text, columns;
    size_t whole; /* How much of `text` has been ended. */
    size_t written;
    int depth;
    char closers[MQ_MAX_DEPTH];
};

void mq_report_begin(struct mq_report *report, const char *event);
void mq_report_fact(void *report, const mqsx_fact *fact);
void mq_report_number(struct mq_report *report, const char *key, int64_t number);
/* Takes up to `limit` bytes, so the text needs no terminator. A null text is left out. */
void mq_report_text(struct mq_report *report, const char *key, const char *text, size_t limit);
/* Starts an MQSX_OBJECT or an MQSX_LIST, which `mq_report_close` ends. */
void mq_report_open(struct mq_report *report, const char *key, int kind);
void mq_report_close(struct mq_report *report);
void mq_report_end(struct mq_report *report);
/* Room for more of the binary columns, or null. */
void *mq_report_columns(struct mq_report *report, size_t size);
/* Afterwards the whole report is in the file, or else in `text`. */
void mq_report_finish(struct mq_report *report);
void mq_report_release(struct mq_report *report);

#endif
