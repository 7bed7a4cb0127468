/* The file in which a rank leaves what `mpiqueues watch --check` compares. Use it under the lock.
 * mpiqueues/explain/check/journal.py describes the format. */
#ifndef MPIQUEUES_TRACKER_CHECK_JOURNAL_H
#define MPIQUEUES_TRACKER_CHECK_JOURNAL_H

#include "../root.h"

/* False unless MPIQUEUES_CHECK names a folder in which the file can be made. */
bool mqt_open_journal(void);
/* False in a forked child, which is not a rank. It needs no lock. */
bool mqt_owns_journal(void);
void mqt_flush_journal(void);

/* The journal's size is limited. As it fills, what matters least is left out first, so that there is room for
 * the last state. Each value is the number of sixteenths of the limit up to which such lines are written. */
enum mqt_detail { MQT_TRACE = 3, MQT_TYPES = 6, MQT_SINGLE_CALLS = 8, MQT_SUMMARIES = 12 };
bool mqt_journal_has_room(enum mqt_detail detail);

/* Before a line that uses the number of a function or a reduction. Each is named once. */
void mqt_journal_name(uint32_t number);

/* Starts a line with a word and some numbers. */
#define MQT_LINE(word, ...) (mqt_journal_line(word), MQT_NUMBERS(__VA_ARGS__))
#define MQT_NUMBERS(...)                                                                                     \
    mqt_journal_numbers((const int64_t[]){__VA_ARGS__},                                                      \
                        sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t))
void mqt_journal_line(const char *word);
void mqt_journal_numbers(const int64_t *numbers, size_t count);
/* Starts the line's second part, which is this text and any numbers that follow. */
void mqt_journal_text(const char *text);

#endif
