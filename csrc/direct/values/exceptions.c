/* While a destructor runs, the unwinder has no frame on the stack, and the C++ library's count of exceptions
 * is in thread-local storage, which a sample does not lead to. But the frame that is being left keeps a
 * pointer to the exception, in a register or a slot, in order to go on with it. The layouts are those of the
 * Itanium C++ ABI. */
#include "exceptions.h"
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define MAX_WORDS 2048
#define MAX_BASES 8
#define MAX_REFERENCES 16
#define GNU_CLASS UINT64_C(0x474e5543432b2b00) /* "GNUCC++" */

/* What lies before a thrown object. */
struct header {
    uint64_t references, unused;
    uint64_t type, rest[9];
    uint64_t class, unwinders[3];
};

static uint64_t word_at(const struct mq_process *process, uint64_t address)
{
    uint64_t word = 0;
    return mq_process_read(process, address, sizeof word, &word) ? word : 0;
}

/* A `type_info` holds its table of virtual functions, its name, and then its base if it has just one. */
static bool is_named(const struct mq_process *process, uint64_t type, const char *name)
{
    char own[48];
    mq_process_read_text(process, word_at(process, type + sizeof type), own, sizeof own);
    return strcmp(own, name) == 0;
}

/* These keep a pointer to their message after their table of virtual functions. */
static bool is_standard_error(const struct mq_process *process, uint64_t type)
{
    for (int depth = 0; depth < MAX_BASES; depth++, type = word_at(process, type + 2 * sizeof type)) {
        if (is_named(process, type, "St13runtime_error") || is_named(process, type, "St11logic_error"))
            return true;
        uint64_t its_own_type = word_at(process, word_at(process, type) - sizeof type);
        if (!is_named(process, its_own_type, "N10__cxxabiv120__si_class_type_infoE"))
            break;
    }
    return false;
}

/* Most of the words that are tried are the program's own pointers. To read what one points to could fetch a
 * page from a file system that is stuck, or from a GPU. An exception has only just been written. */
static bool is_in_memory(int pages, uint64_t address)
{
    uint64_t entry = 0, page = address / (uint64_t)getpagesize();
    return pread(pages, &entry, sizeof entry, (off_t)(page * sizeof entry)) == sizeof entry && entry >> 63;
}

/* One that is over may still be pointed to. It then has no references, or the allocator's links in their
 * place. */
static bool read_exception(const struct mq_process *process, int pages, uint64_t pointer,
                           struct mq_exception *found)
{
    struct header header;
    uint64_t name, message, start = pointer - offsetof(struct header, class);
    if (pointer % 16 || pointer < MQ_PAGE || pointer >> 56 ||
        (process->pid && !(is_in_memory(pages, start) && is_in_memory(pages, start + sizeof header - 1))) ||
        !mq_process_read(process, start, sizeof header, &header) || header.class != GNU_CLASS ||
        !header.references || header.references > MAX_REFERENCES || header.unused ||
        !mq_process_read(process, header.type + sizeof name, sizeof name, &name))
        return false;
    uint64_t object = pointer + sizeof header - offsetof(struct header, class);
    mq_process_read_text(process, name, found->type, sizeof found->type);
    found->message[0] = 0;
    if (is_standard_error(process, header.type) &&
        mq_process_read(process, object + sizeof message, sizeof message, &message))
        mq_process_read_text(process, message, found->message, sizeof found->message);
    return found->type[0] != 0;
}

bool mq_find_exception(const struct mq_process *process, const struct mq_frame *frames, size_t count,
                       struct mq_exception *found)
{
    uint64_t words[MAX_WORDS], address;
    if (!count || !mq_process_find(process, "__cxa_throw", &address))
        return false;
    uint64_t top = frames[0].saved[MQ_SAVED_COUNT - 1], bottom = frames[count - 1].saved[MQ_SAVED_COUNT - 1];
    size_t used = 0;
    for (size_t i = 0; i < count; i++)
        for (int j = 0; j < MQ_SAVED_COUNT - 1 && used < MAX_WORDS; j++)
            if (!(frames[i].lost >> j & 1U) && (!i || frames[i].saved[j] != frames[i - 1].saved[j]))
                words[used++] = frames[i].saved[j];
    size_t slots = bottom > top ? (bottom - top) / sizeof *words : 0;
    slots = slots < MAX_WORDS - used ? slots : MAX_WORDS - used;
    used += mq_process_recall(process, top, slots * sizeof *words, words + used) ? slots : 0;
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/%d/pagemap", (int)process->pid);
    int pages = process->pid ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    bool is_found = false;
    for (size_t i = 0; i < used && !is_found; i++)
        is_found = (words[i] < top || words[i] > bottom) && read_exception(process, pages, words[i], found);
    if (pages >= 0)
        close(pages);
    return is_found;
}
