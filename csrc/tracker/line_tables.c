#include "line_tables.h"
#include <stdbool.h>

static uint8_t take(struct mqt_line_table *table)
{
    return table->used < table->size ? table->bytes[table->used++] : 0;
}

/* Python 3.9 has pairs: how far on the next line starts, and how its number differs. */
static bool seek_in_starts(struct mqt_line_table *table, int64_t offset)
{
    for (int64_t start = 0; table->used < table->size;) {
        start += take(table);
        if (start > offset)
            return true;
        table->line += (int8_t)take(table);
    }
    table->used++; /* The answer also depends on the table's ending here. */
    return true;
}

/* Python 3.10 has pairs: the length of a range of code, and how its line differs. */
static bool seek_in_ranges(struct mqt_line_table *table, int64_t offset)
{
    enum { NO_LINE = 0x80 };
    for (int64_t end = 0; table->used < table->size;) {
        end += take(table);
        uint8_t step = take(table);
        table->line += step == NO_LINE ? 0 : (int8_t)step;
        if (end > offset)
            return step != NO_LINE;
    }
    return false;
}

/* Six bits a byte, the lowest first. The lowest bit of all is the sign. */
static int64_t take_signed(struct mqt_line_table *table)
{
    enum { BITS = 6, MORE = 1 << BITS };
    int64_t number = 0;
    uint8_t byte = MORE;
    for (int shift = 0; byte & MORE && shift < 32; shift += BITS) {
        byte = take(table);
        number |= (int64_t)(byte & (MORE - 1)) << shift;
    }
    return number & 1 ? -(number >> 1) : number >> 1;
}

/* Later ones have entries of several forms. Only an entry's first byte has the top bit set, and that byte
 * gives the form and the number of two-byte instructions. */
static bool seek_in_locations(struct mqt_line_table *table, int64_t offset)
{
    enum { FIRST_BYTE = 0x80, SAME_LINE = 10, NO_COLUMNS = 13, LONG_FORM = 14, NO_LINE = 15 };
    for (int64_t end = 0; table->used < table->size;) {
        uint8_t byte = take(table);
        if (!(byte & FIRST_BYTE))
            continue;
        int form = byte >> 3 & 15;
        if (form == NO_COLUMNS || form == LONG_FORM)
            table->line += take_signed(table);
        else if (form > SAME_LINE && form < NO_COLUMNS)
            table->line += form - SAME_LINE;
        end += 2 * (int64_t)((byte & 7) + 1);
        if (end > offset)
            return form != NO_LINE;
    }
    return false;
}

int32_t mqt_line_at(struct mqt_line_table *table, int minor, int64_t offset)
{
    if (offset < 0)
        return 0;
    bool found = minor == 9    ? seek_in_starts(table, offset)
                 : minor == 10 ? seek_in_ranges(table, offset)
                               : seek_in_locations(table, offset);
    return found && table->line > 0 && table->line <= INT32_MAX ? (int32_t)table->line : 0;
}
