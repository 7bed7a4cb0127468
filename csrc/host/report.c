#include "report.h"
#include "io.h"
#include <stdlib.h>
#include <string.h>

#define MAX_TEXT 4096

static char *extend(struct mq_report *report, struct mq_buffer *buffer, size_t size)
{
    if (buffer->length + size > buffer->capacity && !report->failed) {
        size_t capacity = 2 * (buffer->length + size) + 4096;
        char *bytes = capacity < MQ_MAX_REPORT ? realloc(buffer->bytes, capacity) : NULL;
        if (bytes) {
            buffer->bytes = bytes;
            buffer->capacity = capacity;
        }
        report->failed = !bytes;
    }
    if (report->failed || !size)
        return NULL;
    buffer->length += size;
    return buffer->bytes + buffer->length - size;
}

static void append(struct mq_report *report, const char *bytes, size_t size)
{
    char *room = extend(report, &report->text, size);
    if (room)
        memcpy(room, bytes, size);
}

static void flush(struct mq_report *report)
{
    if (report->file < 0)
        return;
    report->written += report->whole;
    if (report->written > MQ_MAX_REPORT || !mq_write_all(report->file, report->text.bytes, report->whole))
        report->failed = true;
    report->text.length = report->whole = 0;
}

static void append_quoted(struct mq_report *report, const char *text, size_t limit)
{
    static const char digits[] = "0123456789abcdef";
    size_t size = strnlen(text, limit), plain = 0;
    append(report, "\"", 1);
    for (size_t i = 0; i < size; i++) {
        unsigned char c = (unsigned char)text[i];
        if (c < ' ' || c == '"' || c == '\\') {
            char escape[] = {'\\', 'u', '0', '0', digits[c >> 4], digits[c & 15]};
            append(report, text + plain, i - plain);
            append(report, escape, sizeof escape);
            plain = i + 1;
        }
    }
    append(report, text + plain, size - plain);
    append(report, "\"", 1);
}

static void append_number(struct mq_report *report, uint64_t magnitude, bool negative)
{
    char digits[24], *first = digits + sizeof digits;
    do
        *--first = (char)('0' + magnitude % 10);
    while (magnitude /= 10);
    if (negative)
        *--first = '-';
    append(report, first, (size_t)(digits + sizeof digits - first));
}

static void append_key(struct mq_report *report, const char *key)
{
    const char *last = report->text.length ? &report->text.bytes[report->text.length - 1] : "[";
    if (*last != '{' && *last != '[')
        append(report, ",", 1);
    if (report->closers[report->depth - 1] == '}') {
        append_quoted(report, key ? key : "", MQS_NAME_SIZE);
        append(report, ":", 1);
    }
}

void mq_report_begin(struct mq_report *report, const char *event)
{
    report->text.length = report->whole;
    append(report, "[", 1);
    append_quoted(report, event, MQS_NAME_SIZE);
    append(report, ",{", 2);
    report->closers[0] = '}';
    report->depth = 1;
}

void mq_report_text(struct mq_report *report, const char *key, const char *text, size_t limit)
{
    if (!text)
        return;
    append_key(report, key);
    append_quoted(report, text, limit);
}

void mq_report_number(struct mq_report *report, const char *key, int64_t number)
{
    append_key(report, key);
    append_number(report, number < 0 ? -(uint64_t)number : (uint64_t)number, number < 0);
}

void mq_report_open(struct mq_report *report, const char *key, int kind)
{
    if (report->depth == MQ_MAX_DEPTH) {
        report->failed = true;
        return;
    }
    append_key(report, key);
    append(report, kind == MQSX_LIST ? "[" : "{", 1);
    report->closers[report->depth++] = kind == MQSX_LIST ? ']' : '}';
}

void mq_report_close(struct mq_report *report)
{
    if (report->depth > 1)
        append(report, &report->closers[--report->depth], 1);
}

void mq_report_fact(void *context, const mqsx_fact *fact)
{
    struct mq_report *report = context;
    switch (fact->kind) {
    case MQSX_NUMBER:
        mq_report_number(report, fact->key, fact->number);
        break;
    case MQSX_UNSIGNED:
        append_key(report, fact->key);
        append_number(report, (uint64_t)fact->number, false);
        break;
    case MQSX_FLAG:
        append_key(report, fact->key);
        append(report, fact->number ? "true" : "false", fact->number ? 4 : 5);
        break;
    case MQSX_TEXT:
        mq_report_text(report, fact->key, fact->text, MAX_TEXT);
        break;
    case MQSX_OBJECT:
    case MQSX_LIST:
        mq_report_open(report, fact->key, fact->kind);
        break;
    case MQSX_END:
        mq_report_close(report);
        break;
    default: /* A kind from a later version. */
        break;
    }
}

void mq_report_end(struct mq_report *report)
{
    while (report->depth)
        append(report, &report->closers[--report->depth], 1);
    append(report, "]\n", 2);
    if (!report->failed)
        report->whole = report->text.length;
    if (!report->buffered)
        flush(report);
}

void *mq_report_columns(struct mq_report *report, size_t size)
{
    return extend(report, &report->columns, size);
}

void mq_report_finish(struct mq_report *report)
{
    report->text.length = report->whole;
    if (report->columns.length) {
        append(report, "", 1);
        append(report, report->columns.bytes, report->columns.length);
    }
    report->whole = report->text.length;
    flush(report);
}

void mq_report_release(struct mq_report *report)
{
    free(report->text.bytes);
    free(report->columns.bytes);
    report->text = report->columns = (struct mq_buffer){0};
}
