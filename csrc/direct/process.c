#include "process.h"
#include "types.h"
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#define STACK_SYMBOL "mpiqueues_stack_"

/* One module may lie in a gap of another, as the vDSO does in the loader on aarch64. It then starts later. */
const struct mq_module *mq_process_module_at(const struct mq_process *process, uint64_t address)
{
    const struct mq_module *found = NULL;
    uint64_t found_start = 0;
    for (size_t i = 0; i < process->module_count; i++) {
        const struct mq_module *module = &process->modules[i];
        uint64_t linked = address - module->bias, start = module->bias + module->image->low;
        if (module->image->low <= linked && linked < module->image->high && (!found || start > found_start)) {
            found = module;
            found_start = start;
        }
    }
    return found;
}

const struct mq_module *mq_process_find(const struct mq_process *process, const char *name, uint64_t *address)
{
    struct mq_name key = mq_name_key(name, strlen(name));
    for (int privately = 0; privately <= 1; privately++)
        for (size_t i = 0; i < process->module_count; i++) {
            const struct mq_module *module = &process->modules[i];
            const struct mq_name *found =
                mq_names_find(privately ? &module->image->private : &module->image->exported, key);
            if (found) {
                *address = found->value + module->bias;
                return module;
            }
        }
    return NULL;
}

/* The index of the first segment that ends after an address. */
static size_t segment_from(const struct mq_process *process, uint64_t address)
{
    size_t low = 0, high = process->segment_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (process->segments[middle].address + process->segments[middle].size <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Returns how many of the bytes it read. A core leaves out code and constants, which their files still have.
 */
static size_t read_some_of_core(const struct mq_process *process, uint64_t address, size_t size, void *bytes)
{
    size_t index = segment_from(process, address);
    const struct mq_segment *segment = index < process->segment_count ? &process->segments[index] : NULL;
    if (!segment || address < segment->address) {
        const struct mq_module *module = mq_process_module_at(process, address);
        return module ? mq_image_read(module->image, address - module->bias, size, bytes) : 0;
    }
    uint64_t skipped = address - segment->address;
    if (size > segment->size - skipped)
        size = segment->size - skipped;
    ssize_t count = pread(process->core_file, bytes, size, (off_t)(segment->offset + skipped));
    return count > 0 ? (size_t)count : 0;
}

bool mq_process_read(const struct mq_process *process, uint64_t address, size_t size, void *bytes)
{
    address &= MQ_ADDRESS_BITS;
    if (process->pid) {
        struct iovec local = {bytes, size};
        struct iovec remote = {(void *)(uintptr_t)address, size}; /* NOLINT(performance-*) */
        return process_vm_readv(process->pid, &local, 1, &remote, 1, 0) == (ssize_t)size;
    }
    for (size_t done = 0; done < size;) {
        size_t count = read_some_of_core(process, address + done, size - done, (char *)bytes + done);
        if (!count)
            return false;
        done += count;
    }
    return true;
}

void mq_process_read_text(const struct mq_process *process, uint64_t address, char *text, size_t room)
{
    size_t in_page = MQ_PAGE - address % MQ_PAGE;
    memset(text, 0, room);
    if (!mq_process_read(process, address, room - 1, text) &&
        (in_page >= room || !mq_process_read(process, address, in_page, text)))
        text[0] = 0;
}

bool mq_process_recall(const struct mq_process *process, uint64_t address, size_t size, void *bytes)
{
    const struct mq_sample *sample = process->sample;
    if (!sample)
        return mq_process_read(process, address, size, bytes);
    uint64_t top = sample->thread.registers[MQ_STACK_POINTER], bottom = top + sample->stack_size;
    uint64_t start = address > top ? address : top, end = address + size < bottom ? address + size : bottom;
    if ((start != address || end != address + size) && !mq_process_read(process, address, size, bytes))
        return false;
    if (start < end)
        memcpy((char *)bytes + (start - address), sample->stack + (start - top), end - start);
    return true;
}

static bool target_read(void *context, uint64_t address, size_t size, void *bytes)
{
    return mq_process_read(context, address, size, bytes);
}

/* Where a symbol or a type was last found. Readers ask every rank for the same ones at every look, and a
 * search goes through the tables of a hundred files. So an answer serves all processes that have the same
 * files. */
struct answer {
    uint64_t images_key, value;
    const struct mq_image *image; /* Null if none has it. */
    char name[56];
};
enum { ANSWERS = 512 };

/* The place for a name's answer. `is_known` says whether it is there; if not, the caller fills it in. */
static struct answer *answer_for(struct answer *answers, const struct mq_process *process, const char *name,
                                 bool *is_known)
{
    size_t length = strlen(name);
    struct answer *answer = &answers[mq_name_key(name, length).hash % ANSWERS];
    *is_known = length && answer->images_key == process->images_key && strcmp(answer->name, name) == 0;
    if (!*is_known) {
        *answer = (struct answer){.images_key = process->images_key};
        memcpy(answer->name, name, length < sizeof answer->name ? length : 0);
    }
    return answer;
}

static bool find_symbol(const struct mq_process *process, const char *name, uint64_t *address)
{
    static _Thread_local struct answer answers[ANSWERS];
    bool is_known;
    struct answer *answer = answer_for(answers, process, name, &is_known);
    const struct mq_module *module = is_known ? NULL : mq_process_find(process, name, address);
    if (module) {
        answer->image = module->image;
        answer->value = *address - module->bias;
        return true;
    }
    for (size_t i = 0; answer->image && i < process->module_count; i++)
        if (process->modules[i].image == answer->image) {
            *address = answer->value + process->modules[i].bias;
            return true;
        }
    return false;
}

static bool target_symbol(void *context, const char *name, uint64_t *address)
{
    const struct mq_process *process = context;
    if (strncmp(name, STACK_SYMBOL, strlen(STACK_SYMBOL)) != 0)
        return find_symbol(process, name, address);
    const char *digits = name + strlen(STACK_SYMBOL);
    char *end = NULL;
    unsigned long index = strtoul(digits, &end, 10);
    if (end == digits || *end || index >= process->thread_count)
        return false;
    *address = process->threads[index].registers[MQ_STACK_POINTER];
    return true;
}

/* Debug information is slow to load, so ucp_worker_t is sought only where there are ucp_ symbols. */
static size_t target_layout(void *context, const char *name, char *text)
{
    static _Thread_local struct answer answers[ANSWERS];
    const struct mq_process *process = context;
    bool is_known;
    struct answer *answer = answer_for(answers, process, name, &is_known);
    if (is_known && !answer->image)
        return 0;
    struct mq_name family = mq_family_of(name);
    size_t length = process->mpi ? mq_image_layout(process->mpi, name, text, MQ_MAX_TRANSFER) : 0;
    answer->image = length ? process->mpi : NULL;
    for (size_t i = 0; !length && family.length > 1 && i < process->module_count; i++) {
        struct mq_image *image = process->modules[i].image;
        /* The program has copies of the libraries' variables, but not their types. */
        if (i > 0 && mq_names_find(&image->families, family))
            length = mq_image_layout(image, name, text, MQ_MAX_TRANSFER);
        answer->image = length ? image : NULL;
    }
    return length;
}

static bool never_cancelled(void *context)
{
    (void)context;
    return false;
}

struct mq_process *mq_process_new(size_t module_count)
{
    struct mq_process *process = calloc(1, sizeof *process);
    struct mq_module *modules = calloc(module_count + 1, sizeof *modules);
    if (!process || !modules) {
        free(process);
        free(modules);
        return NULL;
    }
    process->target = (struct mq_target){
        .context = process,
        .read = target_read,
        .symbol = target_symbol,
        .layout = target_layout,
        .cancelled = never_cancelled,
    };
    process->modules = modules;
    process->module_count = module_count;
    process->core_file = -1;
    return process;
}

void mq_process_free(struct mq_process *process)
{
    if (process->core_file >= 0)
        close(process->core_file);
    free(process->modules);
    free(process->threads);
    free(process->segments);
    free(process);
}
