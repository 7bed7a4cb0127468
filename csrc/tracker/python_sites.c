#include "python_sites.h"
#include "cpython.h"
#include "memory.h"
#include <string.h>

enum { CACHE_SIZE = 2048, MOST_FRAMES = 32 };
/* In place of a site: look at the frame's caller. */
enum { PASS_OVER = 1 };

struct cached {
    uintptr_t code;
    int64_t offset;
    size_t table_size;
    uint64_t checksum;
    uintptr_t site; /* 0 if there was no room for it. */
};

static struct cached cache[CACHE_SIZE];
static struct mqt_table sites; /* By a hash of the place. */

static uint64_t hash_of(uint64_t hash, const char *text)
{
    for (; *text; text++)
        hash = mqt_mix(hash + (unsigned char)*text);
    return mqt_mix(hash);
}

/* Under the lock. Each place has one record, which is never given back. */
static struct mqt_python_site *record_of(const struct mqt_python_place *place)
{
    uint64_t key = hash_of(hash_of(mqt_mix((uint64_t)place->line), place->file), place->function);
    struct mqt_python_site *site = mqt_get(&sites, key);
    if (site || sites.count == MQT_MOST_PYTHON_SITES)
        return site;
    size_t file_size = strlen(place->file) + 1, function_size = strlen(place->function) + 1;
    site = mqt_allocate(1, sizeof *site + file_size + function_size);
    if (!site || !mqt_put(&sites, key, site))
        return NULL;
    char *names = (char *)(site + 1);
    site->file = mqt_address(memcpy(names, place->file, file_size));
    site->function = mqt_address(memcpy(names + file_size, place->function, function_size));
    site->line = place->line;
    site->next = mqt_process->python_sites;
    mqt_changes++;
    MQT_PUBLISH(mqt_process->python_sites, mqt_address(site));
    return site;
}

/* mpi4py's own Python code, or the machinery of `import`. */
static bool is_glue(const char *file)
{
    return strstr(file, "-packages/mpi4py/") || strncmp(file, "<frozen ", strlen("<frozen ")) == 0;
}

/* Not inlined, since a place takes much of the stack. */
__attribute__((noinline)) static uintptr_t learn(const struct mqt_python_frame *frame, struct cached *slot)
{
    struct mqt_python_place place;
    if (!mqt_find_python_place(frame, &place))
        return PASS_OVER;
    uint64_t checksum = mqt_python_checksum(frame, place.table_size);
    mqt_lock();
    uintptr_t site = is_glue(place.file) ? PASS_OVER : (uintptr_t)record_of(&place);
    *slot = (struct cached){frame->code, frame->offset, place.table_size, checksum, site};
    mqt_unlock();
    return site;
}

static uintptr_t site_of(const struct mqt_python_frame *frame)
{
    struct cached *slot = &cache[mqt_mix(frame->code + (uint64_t)frame->offset) % CACHE_SIZE];
    mqt_lock();
    struct cached known = *slot;
    mqt_unlock();
    if (known.code == frame->code && known.offset == frame->offset &&
        known.checksum == mqt_python_checksum(frame, known.table_size))
        return known.site;
    return learn(frame, slot);
}

uintptr_t mqt_python_site(const struct mqt_thread *thread, uintptr_t caller)
{
    struct mqt_python_frame frame = {.outer = mqt_innermost_python_frame(thread->id)};
    for (int depth = 0; depth < MOST_FRAMES && frame.outer; depth++) {
        if (!mqt_read_python_frame(thread->id, frame.outer, &frame))
            break;
        uintptr_t site = frame.code ? site_of(&frame) : PASS_OVER;
        if (site != PASS_OVER)
            return site ? site : caller;
    }
    return caller;
}
