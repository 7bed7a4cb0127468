#include "queue.h"
#include "operation.h"

#define MAX_NAME 256

static void begin(struct mq_report *report, const char *key, int kind)
{
    mq_report_fact(report, &(mqsx_fact){key, kind, 0, NULL});
}

static void end(struct mq_report *report)
{
    mq_report_fact(report, &(mqsx_fact){NULL, MQSX_END, 0, NULL});
}

void mq_report_names(struct mq_report *report, const mqsx_queue *queue)
{
    mq_report_begin(report, "names");
    begin(report, "texts", MQSX_LIST);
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
    for (size_t i = 0; i < queue->count; i++) {
        const char *operation = (const char *)&queue->operations[queue->indices[i]];
        char *start = room;
        for (int j = 0; j < count; j++) {
            memcpy(start + i * columns[j]->size, operation + columns[j]->offset, columns[j]->size);
            start += queue->count * columns[j]->size;
        }
    }
}

void mq_report_queue(struct mq_report *report, const mqsx_queue *queue)
{
    struct mq_operation differences;
    const struct mq_column *varying[MQ_COLUMNS];
    int count = 0;
    size_t size = 0;
    find_differences(queue, &differences);

    mq_report_begin(report, "operations");
    mq_report_number(report, "count", (int64_t)queue->count);
    begin(report, "common", MQSX_OBJECT);
    for (const struct mq_column *column = mq_columns; column < mq_columns + MQ_COLUMNS; column++)
        if (mq_column_value(column, &differences))
            varying[count++] = column;
        else
            mq_tell_field(column, &queue->operations[queue->indices[0]], queue->names, mq_report_fact,
                          report);
    end(report);
    begin(report, "columns", MQSX_LIST);
    for (int i = 0; i < count; i++) {
        mq_report_text(report, NULL, varying[i]->name, MAX_NAME);
        size += queue->count * varying[i]->size;
    }
    end(report);
    mq_report_number(report, "size", (int64_t)size);
    mq_report_end(report);

    char *room = mq_report_extend(report, size);
    if (room)
        copy_columns(queue, varying, count, room);
}
