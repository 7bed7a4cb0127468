#include "queue.h"
#include "cache.h"
#include "operation.h"

#define MAX_NAME 256
#define LONGEST_LIST 4 /* Python takes a longer queue faster by columns. */

void mq_report_names(struct mq_report *report, const mqsx_queue *queue)
{
    mq_report_begin(report, "names");
    mq_report_open(report, "texts", MQSX_LIST);
    for (size_t i = 0; i < queue->name_count; i++)
        mq_report_text(report, NULL, queue->names[i], MAX_NAME);
    mq_report_end(report);
}

/* Sets each bit in which some operation differs from the first. */
static void find_differences(const mqsx_queue *queue, struct mq_operation *differences)
{
    enum { WORDS = sizeof *differences / sizeof(uint64_t) };
    uint64_t first[WORDS], other[WORDS], bits[WORDS] = {0};
    memcpy(first, &queue->operations[queue->indices[0]], sizeof first);
    for (size_t i = 1; i < queue->count; i++) {
        memcpy(other, &queue->operations[queue->indices[i]], sizeof other);
        for (int word = 0; word < WORDS; word++)
            bits[word] |= first[word] ^ other[word];
    }
    memcpy(differences, bits, sizeof bits);
}

static void copy_columns(const mqsx_queue *queue, const struct mq_column *const *columns, int count,
                         char *room)
{
    for (int j = 0; j < count; j++) {
        size_t size = columns[j]->size;
        for (size_t i = 0; i < queue->count; i++, room += size)
            mq_copy(room, (const char *)&queue->operations[queue->indices[i]] + columns[j]->offset, size);
    }
}

static void report_list(struct mq_report *report, const char *key, const mqsx_queue *queue)
{
    mq_report_open(report, key, MQSX_LIST);
    for (size_t i = 0; i < queue->count; i++) {
        mq_report_open(report, NULL, MQSX_OBJECT);
        for (const struct mq_column *column = mq_columns; column < mq_columns + MQ_COLUMNS; column++)
            mq_tell_field(column, &queue->operations[queue->indices[i]], queue->names, mq_report_fact,
                          report);
        mq_report_close(report);
    }
    mq_report_close(report);
}

static void report_columns(struct mq_report *report, const char *key, const mqsx_queue *queue)
{
    struct mq_operation differences;
    const struct mq_column *varying[MQ_COLUMNS];
    int count = 0;
    size_t size = 0;
    find_differences(queue, &differences);

    mq_report_open(report, key, MQSX_OBJECT);
    mq_report_number(report, "count", (int64_t)queue->count);
    mq_report_open(report, "common", MQSX_OBJECT);
    for (const struct mq_column *column = mq_columns; column < mq_columns + MQ_COLUMNS; column++)
        if (mq_column_value(column, &differences))
            varying[count++] = column;
        else
            mq_tell_field(column, &queue->operations[queue->indices[0]], queue->names, mq_report_fact,
                          report);
    mq_report_close(report);
    mq_report_open(report, "columns", MQSX_LIST);
    for (int i = 0; i < count; i++) {
        mq_report_text(report, NULL, varying[i]->name, MAX_NAME);
        size += queue->count * varying[i]->size;
    }
    mq_report_close(report);
    mq_report_number(report, "start", (int64_t)report->columns.length);
    mq_report_close(report);

    char *room = mq_report_columns(report, size);
    if (room)
        copy_columns(queue, varying, count, room);
}

void mq_report_queue(struct mq_report *report, const char *key, const mqsx_queue *queue)
{
    if (queue->count <= LONGEST_LIST)
        report_list(report, key, queue);
    else
        report_columns(report, key, queue);
}
