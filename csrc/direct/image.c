#include "image.h"
#include <gelf.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

struct mq_function {
    uint64_t address, size;
    const char *name;
    int precedence;
};

/* Every process on one kernel has the same vDSO, so ours serves. */
static Elf *open_vdso(void)
{
    ElfW(Ehdr) *header = (void *)getauxval(AT_SYSINFO_EHDR); /* NOLINT(performance-no-int-to-ptr) */
    return header
               ? elf_memory((char *)header, header->e_shoff + (size_t)header->e_shnum * header->e_shentsize)
               : NULL;
}

struct mq_image *mq_image_open(int file, const char *path)
{
    struct mq_image *image = calloc(1, sizeof *image);
    if (!image) {
        close(file);
        return NULL;
    }
    elf_version(EV_CURRENT);
    image->file = file;
    image->path = strdup(path);
    image->elf = file < 0 ? open_vdso() : elf_begin(file, ELF_C_READ_MMAP, NULL);
    if (!image->path || !image->elf || gelf_getclass(image->elf) == ELFCLASSNONE) {
        mq_image_close(image);
        return NULL;
    }
    image->cfi = dwarf_getcfi_elf(image->elf);
    return image;
}

void mq_image_close(struct mq_image *image)
{
    dwfl_end(image->session);
    dwarf_cfi_end(image->cfi);
    elf_end(image->elf);
    if (image->file >= 0)
        close(image->file);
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

typedef void symbol_visitor(void *context, const char *name, const GElf_Sym *symbol);

static void each_symbol(Elf *elf, symbol_visitor *visit, void *context)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        GElf_Sym symbol;
        if (!gelf_getshdr(section, &header) || (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
            continue;
        Elf_Data *data = elf_getdata(section, NULL);
        for (int i = 1; data && gelf_getsym(data, i, &symbol); i++) {
            int type = GELF_ST_TYPE(symbol.st_info);
            const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
            if (name && *name && symbol.st_shndx != SHN_UNDEF && (type == STT_FUNC || type == STT_OBJECT))
                visit(context, name, &symbol);
        }
    }
}

struct forward {
    mq_name_sink *sink;
    void *context;
};

static void forward_symbol(void *context, const char *name, const GElf_Sym *symbol)
{
    const struct forward *forward = context;
    /* A local function is of no use to a provider, and a large program has very many. */
    if (GELF_ST_TYPE(symbol->st_info) == STT_OBJECT || GELF_ST_BIND(symbol->st_info) != STB_LOCAL)
        forward->sink(forward->context, name, symbol->st_value);
}

void mq_image_symbols(const struct mq_image *image, mq_name_sink *sink, void *context)
{
    each_symbol(image->elf, forward_symbol, &(struct forward){sink, context});
}

static void count_function(void *context, const char *name, const GElf_Sym *symbol)
{
    (void)name;
    *(size_t *)context += GELF_ST_TYPE(symbol->st_info) == STT_FUNC;
}

static void add_function(void *context, const char *name, const GElf_Sym *symbol)
{
    struct mq_image *image = context;
    /* Among aliases, the public name reads best. */
    int precedence = (name[0] != '_') * 2 + (GELF_ST_BIND(symbol->st_info) == STB_GLOBAL);
    if (GELF_ST_TYPE(symbol->st_info) == STT_FUNC)
        image->functions[image->function_count++] =
            (struct mq_function){symbol->st_value, symbol->st_size, name, precedence};
}

static int compare_functions(const void *left, const void *right)
{
    const struct mq_function *a = left, *b = right;
    return a->address != b->address ? (a->address < b->address ? -1 : 1) : a->precedence - b->precedence;
}

const char *mq_image_function(struct mq_image *image, uint64_t address)
{
    if (!image->functions) {
        size_t count = 1;
        each_symbol(image->elf, count_function, &count);
        image->functions = calloc(count, sizeof *image->functions);
        if (!image->functions)
            return NULL;
        each_symbol(image->elf, add_function, image);
        qsort(image->functions, image->function_count, sizeof *image->functions, compare_functions);
    }
    size_t low = 0, high = image->function_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (image->functions[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    const struct mq_function *found = low ? &image->functions[low - 1] : NULL;
    return found && address - found->address < found->size ? found->name : NULL;
}

Dwarf *mq_image_dwarf(struct mq_image *image, Dwarf_Addr *bias)
{
    static const Dwfl_Callbacks callbacks = {
        .find_debuginfo = dwfl_standard_find_debuginfo,
        .section_address = dwfl_offline_section_address,
    };
    if (!image->session && image->file >= 0 && (image->session = dwfl_begin(&callbacks))) {
        int copy = dup(image->file);
        image->module = dwfl_report_elf(image->session, image->path, image->path, copy, 0, true);
        if (!image->module)
            close(copy);
        dwfl_report_end(image->session, NULL, NULL);
    }
    return image->module ? dwfl_module_getdwarf(image->module, bias) : NULL;
}

/* clang writes no .debug_aranges, without which libdw cannot find an address's unit by itself. */
static bool find_unit(Dwarf *dwarf, uint64_t address, Dwarf_Die *unit)
{
    if (dwarf_addrdie(dwarf, address, unit) && dwarf_haspc(unit, address) > 0)
        return true;
    for (Dwarf_CU *cu = NULL; dwarf_get_units(dwarf, cu, &cu, NULL, NULL, unit, NULL) == 0;)
        if (dwarf_haspc(unit, address) > 0)
            return true;
    return false;
}

const char *mq_image_line(struct mq_image *image, uint64_t address, int *line)
{
    Dwarf_Addr bias = 0;
    Dwarf_Die unit;
    Dwarf *dwarf = mq_image_dwarf(image, &bias);
    Dwarf_Line *row =
        dwarf && find_unit(dwarf, address - bias, &unit) ? dwarf_getsrc_die(&unit, address - bias) : NULL;
    return row && dwarf_lineno(row, line) == 0 && *line ? dwarf_linesrc(row, NULL, NULL) : NULL;
}
