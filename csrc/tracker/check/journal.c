#include "journal.h"
#include "../functions.h"
#include "../output.h"
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* The journals take at most these many bytes, and this fraction of their file system's free space. */
enum { MOST_FOR_A_RANK = 16 << 20, MOST_IN_ALL = 1 << 30, FREE_SPACE_DIVISOR = 16 };

static char path[PATH_MAX], buffer[1 << 16];
static size_t length;
static uint64_t earlier; /* What this rank's journals take, of the jobs that the command has run before. */
static uint64_t written, heading, limit;
static bool has_failed;
static pid_t owner;

static uint64_t smaller(uint64_t one, uint64_t other)
{
    return one < other ? one : other;
}

static void add(const char *text)
{
    for (; *text; text++) {
        if (length == sizeof buffer)
            mqt_flush_journal();
        buffer[length++] = *text;
    }
}

static uint64_t largest_file(void)
{
    struct rlimit size = {0};
    getrlimit(RLIMIT_FSIZE, &size);
    return size.rlim_cur;
}

/* The job may fill the file system itself, so this is asked before each write. The limit never rises. */
static void lower_limit(int descriptor)
{
    uint64_t ranks = mqt_process->world_size > 0 ? (uint64_t)mqt_process->world_size : 1;
    uint64_t share = smaller(MOST_FOR_A_RANK, MOST_IN_ALL / ranks);
    struct statvfs space;
    if (fstatvfs(descriptor, &space) == 0 && space.f_blocks) {
        uint64_t available = (uint64_t)space.f_bavail * space.f_frsize / ranks;
        share = smaller(share, (available + earlier + written) / FREE_SPACE_DIVISOR);
    }
    limit = smaller(smaller(limit, largest_file()), share > earlier ? share - earlier : 0);
}

/* Takes the first name that is free. Returns a descriptor, or -1. */
static int create(const char *folder)
{
    for (unsigned number = 0;; number++) {
        int size = snprintf(path, sizeof path, "%s/rank-%d.%u", folder, mqt_process->world_rank, number);
        if (size < 0 || (size_t)size >= sizeof path)
            return -1;
        int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (descriptor >= 0 || errno != EEXIST)
            return descriptor;
        struct stat status;
        if (stat(path, &status) == 0)
            earlier += (uint64_t)status.st_size;
    }
}

bool mqt_open_journal(void)
{
    const char *folder = getenv("MPIQUEUES_CHECK");
    int descriptor = folder && *folder ? create(folder) : -1;
    if (descriptor < 0)
        return false;
    limit = UINT64_MAX;
    lower_limit(descriptor);
    close(descriptor);
    owner = getpid();
    add("mpiqueues journal 2");
    return true;
}

bool mqt_owns_journal(void)
{
    return owner == getpid();
}

bool mqt_journal_has_room(enum mqt_detail detail)
{
    return !has_failed && written + length < limit / 16 * detail;
}

/* A journal without its last state is of no use, so its space is given back. Its first write stays, which
 * says whose it is. */
static void give_up(int descriptor)
{
    static const char line[] = "\nfull\n";
    if (heading + strlen(line) > largest_file() || ftruncate(descriptor, (off_t)heading) != 0)
        return;
    struct mqt_output output = {descriptor, strlen(line), false};
    mqt_write(&output, line, strlen(line));
}

static bool append(int descriptor)
{
    lower_limit(descriptor);
    uint64_t most = heading ? limit : largest_file();
    struct mqt_output output = {descriptor, most > written ? most - written : 0, false};
    mqt_write(&output, buffer, length);
    if (output.failed) {
        give_up(descriptor);
        return false;
    }
    written += length;
    heading = heading ? heading : written;
    return true;
}

/* The file is not kept open, since a program may close descriptors that it does not know. After one failure
 * nothing more is written, so a journal that has its last line is whole. */
void mqt_flush_journal(void)
{
    int error = errno;
    if (!has_failed && mqt_owns_journal()) {
        int descriptor = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
        has_failed = descriptor < 0 || !append(descriptor);
        if (descriptor >= 0 && close(descriptor) != 0)
            has_failed = true;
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

void mqt_journal_name(uint32_t number)
{
    static bool is_named[MQT_NAME_COUNT];
    if (number == MQT_NO_NAME || is_named[number])
        return;
    is_named[number] = true;
    MQT_LINE("name", number);
    mqt_journal_text(mqt_names[number]);
}
