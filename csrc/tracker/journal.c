#include "journal.h"
#include "output.h"
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

static char path[PATH_MAX], buffer[1 << 16];
static size_t length;
static struct mqt_output output;
static pid_t owner;

static void add(const char *text)
{
    for (; *text; text++) {
        if (length == sizeof buffer)
            mqt_flush_journal();
        buffer[length++] = *text;
    }
}

bool mqt_open_journal(void)
{
    const char *folder = getenv("MPIQUEUES_CHECK");
    if (!folder || !*folder)
        return false;
    /* Ranks in containers may share both a host's name and a pid. */
    int size = snprintf(path, sizeof path, "%s/rank-%d.XXXXXX", folder, mqt_process->world_rank);
    int descriptor = size > 0 && (size_t)size < sizeof path ? mkostemp(path, O_CLOEXEC) : -1;
    if (descriptor < 0)
        return false;
    close(descriptor);
    struct rlimit limit = {0};
    getrlimit(RLIMIT_FSIZE, &limit);
    output.room = limit.rlim_cur;
    owner = getpid();
    add("mpiqueues journal 1");
    return true;
}

bool mqt_owns_journal(void)
{
    return owner == getpid();
}

/* The file is not kept open, since a program may close descriptors that it does not know. After one failure
 * nothing more is written, so a journal that has its last line is whole. */
void mqt_flush_journal(void)
{
    int error = errno;
    if (!output.failed && mqt_owns_journal()) {
        output.descriptor = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
        output.failed = output.descriptor < 0;
        mqt_write(&output, buffer, length);
        if (output.descriptor >= 0 && close(output.descriptor) != 0)
            output.failed = true;
    }
    length = 0;
    errno = error;
}

void mqt_journal_line(const char *word)
{
    add("\n");
    add(word);
}

void mqt_journal_numbers(const int64_t *numbers, size_t count)
{
    mqt_digits digits;
    for (size_t i = 0; i < count; i++) {
        add(numbers[i] < 0 ? " -" : " ");
        add(mqt_decimal(digits, numbers[i] < 0 ? -(uint64_t)numbers[i] : (uint64_t)numbers[i]));
    }
}

void mqt_journal_text(const char *text)
{
    add("|");
    for (; *text; text++)
        add(*text == '\n' ? " " : (const char[]){*text, '\0'});
}
