#include "image.h"
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void mq_each_symbol(Elf *elf, mq_symbol_visitor *visit, void *context)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        GElf_Sym symbol;
        if (!gelf_getshdr(section, &header) || (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
            continue;
        Elf_Data *data = elf_getdata(section, NULL);
        for (int i = 1; data && gelf_getsym(data, i, &symbol); i++) {
            int type = GELF_ST_TYPE(symbol.st_info);
            if (symbol.st_shndx == SHN_UNDEF || (type != STT_FUNC && type != STT_OBJECT))
                continue;
            const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
            if (name && *name)
                visit(context, name, &symbol);
        }
    }
}

struct mq_name mq_family_of(const char *name)
{
    const char *underscore = strchr(name, '_');
    return mq_name_key(name, underscore ? (size_t)(underscore - name) + 1 : 0);
}

static void index_symbol(void *context, const char *name, const GElf_Sym *symbol)
{
    struct mq_image *image = context;
    bool is_private = GELF_ST_BIND(symbol->st_info) == STB_LOCAL;
    bool is_cxx = strncmp(name, "_Z", 2) == 0;
    /* Nothing asks for a private function or for C++'s functions and tables, and a large program has very
     * many. */
    if (GELF_ST_TYPE(symbol->st_info) == STT_FUNC ? is_private || is_cxx : is_cxx && strchr("TGZ", name[2]))
        return;
    struct mq_name unversioned = mq_name_key(name, (size_t)(strchrnul(name, '@') - name));
    mq_names_add(is_private ? &image->private : &image->exported, unversioned, symbol->st_value);
    mq_names_add(&image->families, mq_family_of(name), 0);
}

static void measure(struct mq_image *image)
{
    GElf_Phdr segment;
    image->low = UINT64_MAX;
    for (int i = 0; gelf_getphdr(image->elf, i, &segment); i++) {
        if (segment.p_type != PT_LOAD)
            continue;
        if (segment.p_vaddr - segment.p_offset < image->low)
            image->low = segment.p_vaddr - segment.p_offset;
        if (segment.p_vaddr + segment.p_memsz > image->high)
            image->high = segment.p_vaddr + segment.p_memsz;
    }
}

struct mq_image *mq_image_open(int file, const char *path)
{
    struct mq_image *image = calloc(1, sizeof *image);
    if (!image) {
        close(file);
        return NULL;
    }
    static _Atomic uint64_t opened;
    image->key = ++opened * 0x9e3779b97f4a7c15U;
    image->key = (image->key ^ image->key >> 29) * 0xbf58476d1ce4e5b9U;
    elf_version(EV_CURRENT);
    image->path = strdup(path);
    image->elf = elf_begin(file, ELF_C_READ_MMAP, NULL);
    /* A rank may have more libraries than we may have descriptors, so only the mapping is kept. */
    bool usable = image->path && elf_kind(image->elf) == ELF_K_ELF && elf_cntl(image->elf, ELF_C_FDREAD) == 0;
    close(file);
    if (!usable) {
        mq_image_close(image);
        return NULL;
    }
    image->cfi = dwarf_getcfi_elf(image->elf);
    measure(image);
    mq_each_symbol(image->elf, index_symbol, image);
    return image;
}

void mq_image_close(struct mq_image *image)
{
    dwfl_end(image->session);
    dwarf_cfi_end(image->cfi);
    elf_end(image->elf);
    free(image->exported.slots);
    free(image->private.slots);
    free(image->families.slots);
    free(image->types.slots);
    free(image->globals.slots);
    free(image->records.slots);
    free(image->functions);
    free(image->path);
    free(image);
}

bool mq_image_address(const struct mq_image *image, uint64_t offset, uint64_t *address)
{
    uint64_t page = (uint64_t)getpagesize();
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(image->elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) &&
            segment.p_offset / page * page <= offset && offset < segment.p_offset + segment.p_filesz) {
            *address = segment.p_vaddr - segment.p_offset + offset;
            return true;
        }
    return false;
}

size_t mq_image_read(const struct mq_image *image, uint64_t address, size_t size, void *bytes)
{
    uint64_t page = MQ_PAGE; /* A core may come from a kernel with other pages than this one's. */
    size_t length = 0;
    const char *contents = elf_rawfile(image->elf, &length);
    GElf_Phdr segment;
    for (int i = 0; contents && gelf_getphdr(image->elf, i, &segment); i++) {
        /* Segments are mapped in whole pages, which is also how they are asked for. */
        uint64_t start = segment.p_vaddr / page * page;
        uint64_t end = (segment.p_vaddr + segment.p_filesz + page - 1) / page * page;
        uint64_t offset = address - segment.p_vaddr + segment.p_offset;
        if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) || address < start || address >= end ||
            offset >= length)
            continue;
        if (size > end - address)
            size = end - address;
        if (size > length - offset)
            size = length - offset;
        memcpy(bytes, contents + offset, size);
        return size;
    }
    return 0;
}

static int share_elf(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base, char **path,
                     Elf **elf)
{
    (void)module;
    (void)name;
    (void)base;
    const struct mq_image *image = *context;
    *path = strdup(image->path);
    *elf = elf_begin(-1, ELF_C_READ_MMAP, image->elf); /* One more reference to it. */
    return -1;
}

static bool exists(const char *root, const char *folder, int length, const char *middle, const char *name)
{
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s%.*s%s%s", root, length, folder, middle, name) < PATH_MAX &&
           access(path, F_OK) == 0;
}

/* `file` is an absolute path. */
static bool has_debug_file_by_name(const char *file, const char *link)
{
    char usual[PATH_MAX];
    const char *base = strrchr(file, '/') + 1;
    (void)snprintf(usual, sizeof usual, "%s.debug", base);
    const char *name = link ? link : usual;
    int length = (int)(base - file);
    bool found = exists("", file, length, "", name) || exists("", file, length, ".debug", "");
    for (int i = 0; !found && i < length; i++)
        found = file[i] == '/' && (exists("/usr/lib/debug", file + i, length - i, "", name) ||
                                   (!link && exists("/usr/lib/debug", file + i, length - i, "", base)));
    return found;
}

/* False only if libdw's search by name would find nothing. A link with no checksum is to a file of dwz's,
 * which is sought in other places. */
static bool may_have_debug_file(const char *file, const char *link, GElf_Word checksum)
{
    char real[PATH_MAX];
    if (!file || *file != '/' || (link && (!checksum || strchr(link, '/'))))
        return true;
    return has_debug_file_by_name(file, link) ||
           (realpath(file, real) && strcmp(real, file) != 0 && has_debug_file_by_name(real, link));
}

/* A search that fails makes libdw load its client for debuginfod, which takes longer than a look at a rank.
 * It would also ask the servers that the environment names. That is put back, since gdb may be our host.
 */
static int find_local_debug_file(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base,
                                 const char *file, const char *link, GElf_Word checksum, char **path)
{
    if (!may_have_debug_file(file, link, checksum))
        return dwfl_build_id_find_debuginfo(module, context, name, base, file, link, checksum, path);
    const char *servers = getenv("DEBUGINFOD_URLS");
    char *saved = servers ? strdup(servers) : NULL;
    unsetenv("DEBUGINFOD_URLS");
    int found = dwfl_standard_find_debuginfo(module, context, name, base, file, link, checksum, path);
    int error = errno;
    if (saved)
        setenv("DEBUGINFOD_URLS", saved, 1);
    free(saved);
    errno = error;
    return found;
}

Dwarf *mq_image_dwarf(struct mq_image *image, Dwarf_Addr *bias)
{
    static const Dwfl_Callbacks callbacks = {
        .find_elf = share_elf,
        .find_debuginfo = find_local_debug_file,
        .section_address = dwfl_offline_section_address,
    };
    if (!image->session && (image->session = dwfl_begin(&callbacks))) {
        void **context = NULL;
        image->module = dwfl_report_module(image->session, image->path, image->low, image->high);
        if (image->module && dwfl_module_info(image->module, &context, NULL, NULL, NULL, NULL, NULL, NULL))
            *context = image;
        dwfl_report_end(image->session, NULL, NULL);
    }
    return image->module ? dwfl_module_getdwarf(image->module, bias) : NULL;
}
