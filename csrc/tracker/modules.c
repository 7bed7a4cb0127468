#include "modules.h"
#include "cpython.h"
#include "loader.h"
#include "memory.h"
#include <errno.h>
#include <fnmatch.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

/* Defined only in the variants that have these wrappers. */
extern __attribute__((weak, visibility("hidden"))) const bool mqt_wraps_mpi4, mqt_wraps_large_counts;

static const char *const bindings[] = {"libmpi_mpifh*",      "libmpi_usempi*",
                                       "libmpi_cxx*",        "libmpi_java*",
                                       "libmpi_ilp64*",      "libmpifort*",
                                       "libmpicxx*",         "libmpichfort*",
                                       "libmpichcxx*",       "libmpichf90*",
                                       "libfmpich*",         "libmpi_ibm_mpifh*",
                                       "libmpi_ibm_usempi*", NULL};
static const char *const internals[] = {"mca_*.so",     "libmca_*",     "libopen-pal*",
                                        "libopen-rte*", "libopen_mpi*", NULL};
static const char *const mpi4_calls[] = {"mpi_isendrecv*", NULL};
static const char *const session_calls[] = {"mpi_session_init*", NULL};
static const char *const large_calls[] = {
    "mpi_*send*_c",     "mpi_*recv*_c",   "mpi_*bcast*_c",     "mpi_*gather*_c", "mpi_*scatter*_c",
    "mpi_*alltoall*_c", "mpi_*reduce*_c", "mpi_*scan*_c",      "mpi_file_*_c",   "mpi_win_*_c",
    "mpi_*put_c",       "mpi_*get_c",     "mpi_*accumulate_c", "mpi_*_large_",   NULL};

/* Extensions by which the program's code runs, and may communicate, while one of its calls waits. */
static const char *const hook_calls[] = {"mpix_grequest_start",   "mpix_grequest_class_create",
                                         "mpix_async_start",      "mpix_continue*",
                                         "mpix_threadcomm_start", NULL};

static const char *const peek_calls[] = {"mpi_request_get_status_a*", "mpi_request_get_status_some*", NULL};

bool mqt_peeks_unseen;

static const struct mqt_module *modules;
static bool called_by_mpi[MQT_FUNCTION_COUNT][2];

struct search {
    uintptr_t address, mpi;
    struct mqt_module module;
};

struct gaps {
    uintptr_t mpi;
    bool mpi4, large;
};

static bool matches(const char *name, const char *const *patterns)
{
    while (*patterns && fnmatch(*patterns, name, FNM_CASEFOLD) != 0)
        patterns++;
    return *patterns;
}

static const ElfW(Phdr) * segment_of(const struct dl_phdr_info *info, uintptr_t address)
{
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum; segment++)
        if (segment->p_type == PT_LOAD && address - info->dlpi_addr - segment->p_vaddr < segment->p_memsz)
            return segment;
    return NULL;
}

static enum mqt_owner owner_of(const struct dl_phdr_info *info, uintptr_t mpi)
{
    const char *name = basename(info->dlpi_name);
    if (!*name)
        return MQT_USER;
    if (segment_of(info, (uintptr_t)&modules))
        return MQT_TRACKER;
    if (segment_of(info, mpi) || matches(name, internals))
        return MQT_LIBRARY;
    return matches(name, bindings) ? MQT_BINDING : MQT_USER;
}

static int find_segment(struct dl_phdr_info *info, size_t size, void *context)
{
    struct search *search = context;
    const ElfW(Phdr) *segment = segment_of(info, search->address);
    (void)size;
    if (!segment)
        return 0;
    search->module.start = info->dlpi_addr + segment->p_vaddr;
    search->module.size = segment->p_memsz;
    search->module.bias = info->dlpi_addr;
    search->module.owner = owner_of(info, search->mpi);
    search->module.path = *info->dlpi_name ? info->dlpi_name : "/proc/self/exe";
    return 1;
}

static const ElfW(Dyn) * find_entry(const struct dl_phdr_info *info, long tag)
{
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum;
         segment++) {
        const ElfW(Dyn) *entry = mqt_pointer(info->dlpi_addr + segment->p_vaddr);
        for (; segment->p_type == PT_DYNAMIC && entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag == tag)
                return entry;
    }
    return NULL;
}

/* Null if the module has no such entry. Most loaders relocate these in place, but not all. */
static const void *dynamic_entry(const struct dl_phdr_info *info, long tag)
{
    const ElfW(Dyn) *entry = find_entry(info, tag);
    if (!entry)
        return NULL;
    return mqt_pointer(entry->d_un.d_ptr + (segment_of(info, entry->d_un.d_ptr) ? 0 : info->dlpi_addr));
}

static int check_module(struct dl_phdr_info *info, size_t size, void *context)
{
    const struct gaps *gaps = context;
    const ElfW(Sym) *symbols = dynamic_entry(info, DT_SYMTAB);
    const char *strings = dynamic_entry(info, DT_STRTAB);
    /* The second word of either hash table is a number of symbols that takes in the undefined ones. */
    const uint32_t *hash = dynamic_entry(info, DT_GNU_HASH);
    hash = hash ? hash : dynamic_entry(info, DT_HASH);
    (void)size;
    if (!symbols || !strings || !hash || owner_of(info, gaps->mpi) != MQT_USER)
        return 0;
    for (uint32_t i = 1; i < hash[1]; i++) {
        const char *name = strings + symbols[i].st_name;
        name += *name == 'P' || *name == 'p';
        if (symbols[i].st_shndx != SHN_UNDEF || strncasecmp(name, "mpi", 3) != 0)
            continue;
        if ((gaps->mpi4 && matches(name, mpi4_calls)) || (gaps->large && matches(name, large_calls)))
            mqt_process->bypassed = true;
        if (gaps->mpi4 && matches(name, session_calls)) /* Its thread level would go unseen. */
            mqt_process->sessions = mqt_threaded = true;
        if (matches(name, peek_calls))
            mqt_peeks_unseen = true;
        if (matches(name, hook_calls))
            mqt_process->hooks = mqt_threaded = true;
    }
    return 0;
}

/* A size or a type, which no loader relocates. 0 if the module has no such entry. */
static size_t dynamic_number(const struct dl_phdr_info *info, long tag)
{
    const ElfW(Dyn) *entry = find_entry(info, tag);
    return entry ? entry->d_un.d_val : 0;
}

static void note_reference(const char *name)
{
    enum mqt_door door = *name == 'P' ? MQT_PMPI : MQT_MPI;
    name += door == MQT_PMPI;
    if (strncmp(name, "MPI_", strlen("MPI_")) != 0)
        return;
    for (int function = 1; function < MQT_FUNCTION_COUNT; function++)
        if (strcmp(name, mqt_names[function]) == 0)
            __atomic_store_n(&called_by_mpi[function][door], true, __ATOMIC_RELAXED);
}

/* `table` and `size` are tags. Both kinds of relocation start alike. */
static void note_relocations(const struct dl_phdr_info *info, long table, long size, bool has_addends)
{
    const ElfW(Sym) *symbols = dynamic_entry(info, DT_SYMTAB);
    const char *strings = dynamic_entry(info, DT_STRTAB), *start = dynamic_entry(info, table);
    size_t step = has_addends ? sizeof(ElfW(Rela)) : sizeof(ElfW(Rel)), end = dynamic_number(info, size);
    for (size_t offset = 0; symbols && strings && start && offset + step <= end; offset += step) {
        uint64_t target = ((const ElfW(Rel) *)(start + offset))->r_info;
        size_t symbol = sizeof(void *) == sizeof(uint64_t) ? ELF64_R_SYM(target) : ELF32_R_SYM(target);
        if (symbol)
            note_reference(strings + symbols[symbol].st_name);
    }
}

/* A module can reach the tracker's definition of a name only through a relocation. */
static int note_references(struct dl_phdr_info *info, size_t size, void *mpi)
{
    (void)size;
    if (owner_of(info, (uintptr_t)mpi) != MQT_LIBRARY)
        return 0;
    note_relocations(info, DT_RELA, DT_RELASZ, true);
    note_relocations(info, DT_REL, DT_RELSZ, false);
    note_relocations(info, DT_JMPREL, DT_PLTRELSZ, dynamic_number(info, DT_PLTREL) == DT_RELA);
    return 0;
}

bool mqt_mpi_may_call(enum mqt_function function, enum mqt_door door)
{
    return __atomic_load_n(&called_by_mpi[function][door], __ATOMIC_RELAXED);
}

void mqt_check_imports(void)
{
    struct gaps gaps = {(uintptr_t)mqt_find_next("PMPI_Comm_rank"),
                        !&mqt_wraps_mpi4 && mqt_find_next("PMPI_Isendrecv"),
                        !&mqt_wraps_large_counts && mqt_find_next("PMPI_Send_c")};
    dl_iterate_phdr(check_module, &gaps);
}

const struct mqt_module *mqt_modules(void)
{
    return __atomic_load_n(&modules, __ATOMIC_ACQUIRE);
}

const struct mqt_module *mqt_known_module(uintptr_t address)
{
    const struct mqt_module *module = mqt_modules();
    while (module && address - module->start >= module->size)
        module = module->next;
    return module;
}

static const struct mqt_module *add_module(uintptr_t address)
{
    enum { PAGE = 4096 };
    struct search search = {.address = address, .mpi = (uintptr_t)mqt_find_next("PMPI_Comm_rank")};
    if (!dl_iterate_phdr(find_segment, &search))
        search.module = (struct mqt_module){.start = address - address % PAGE, .size = PAGE, .path = ""};
    else if (search.module.owner == MQT_USER)
        mqt_check_imports(); /* It may have been loaded since MPI_Init. */
    else if (search.module.owner == MQT_LIBRARY)
        dl_iterate_phdr(note_references, mqt_pointer(search.mpi));
    search.module.has_python_sites =
        fnmatch("*/mpi4py/MPI.*so", search.module.path, 0) == 0 && mqt_has_python();
    char *real = realpath(search.module.path, NULL);
    const char *path = real ? real : search.module.path;
    size_t length = strlen(path) + 1;
    mqt_lock();
    struct mqt_module *module = mqt_allocate(1, sizeof *module + length);
    if (module) {
        *module = search.module;
        module->next = modules;
        module->path = memcpy(module + 1, path, length);
        __atomic_store_n(&modules, module, __ATOMIC_RELEASE);
    }
    mqt_unlock();
    free(real);
    return module;
}

const struct mqt_module *mqt_module_of(uintptr_t address)
{
    const struct mqt_module *module = mqt_known_module(address);
    if (!module) {
        int error = errno;
        module = add_module(address);
        errno = error;
    }
    return module;
}
