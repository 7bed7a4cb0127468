#include "places.h"
#include <dwarf.h>
#include <stdlib.h>

#define MAX_NESTING 32

struct mq_function {
    uint64_t address, size;
    const char *name;
    int precedence;
};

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

static const char *function_at(struct mq_image *image, uint64_t address)
{
    if (!image->functions) {
        size_t count = 1;
        mq_each_symbol(image->elf, count_function, &count);
        image->functions = calloc(count, sizeof *image->functions);
        if (!image->functions)
            return NULL;
        mq_each_symbol(image->elf, add_function, image);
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

/* clang writes no .debug_aranges, without which libdw cannot find an address's unit by itself. */
bool mq_find_unit(Dwarf *dwarf, uint64_t address, Dwarf_Die *unit)
{
    if (dwarf_addrdie(dwarf, address, unit) && dwarf_haspc(unit, address) > 0)
        return true;
    for (Dwarf_CU *cu = NULL; dwarf_get_units(dwarf, cu, &cu, NULL, NULL, unit, NULL) == 0;)
        if (dwarf_haspc(unit, address) > 0)
            return true;
    return false;
}

/* A stripped file's symbol table is in its separate debug file. */
static const char *function_in_debug_file(const struct mq_image *image, uint64_t address)
{
    GElf_Off offset = 0;
    GElf_Sym symbol;
    const char *name = dwfl_module_addrinfo(image->module, address, &offset, &symbol, NULL, NULL, NULL);
    return name && offset < symbol.st_size ? name : NULL;
}

/* Functions may be defined within these, which cover no addresses themselves. */
static bool may_hold_functions(int tag)
{
    return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_subprogram ||
           tag == DW_TAG_lexical_block || tag == DW_TAG_structure_type || tag == DW_TAG_class_type;
}

/* libdw's dwarf_getscopes misses nested functions, which Fortran and OpenMP make. */
static bool find_function(Dwarf_Die *parent, uint64_t address, int depth,
                          Dwarf_Die *found) /* NOLINT(misc-no-recursion) */
{
    Dwarf_Die child;
    for (int end = dwarf_child(parent, &child); !end; end = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_subprogram && dwarf_haspc(&child, address) > 0) {
            *found = child;
            return true;
        }
        if (depth < MAX_NESTING && may_hold_functions(tag) &&
            find_function(&child, address, depth + 1, found))
            return true;
    }
    return false;
}

bool mq_find_function(Dwarf_Die *unit, uint64_t address, Dwarf_Die *function)
{
    return find_function(unit, address, 0, function);
}

/* Outermost first. */
static size_t find_inlined(Dwarf_Die *unit, uint64_t address, Dwarf_Die *inlined, size_t most)
{
    Dwarf_Die scope;
    size_t count = 0;
    if (!mq_find_function(unit, address, &scope))
        return 0;
    for (int end = dwarf_child(&scope, &scope); !end && count < most;) {
        if (dwarf_haspc(&scope, address) <= 0) {
            end = dwarf_siblingof(&scope, &scope);
            continue;
        }
        if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine)
            inlined[count++] = scope;
        end = dwarf_child(&scope, &scope);
    }
    return count;
}

static const char *name_of(Dwarf_Die *function)
{
    Dwarf_Attribute attribute;
    const char *linkage_name =
        dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute));
    return linkage_name ? linkage_name : dwarf_diename(function);
}

static struct mq_place call_site(Dwarf_Die *unit, Dwarf_Die *inlined)
{
    Dwarf_Attribute attribute;
    Dwarf_Word file = 0, line = 0;
    Dwarf_Files *files = NULL;
    if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) != 0 ||
        dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line) != 0 || !line ||
        dwarf_getsrcfiles(unit, &files, NULL) != 0)
        return (struct mq_place){0};
    return (struct mq_place){.file = dwarf_filesrc(files, file, NULL, NULL), .line = (int)line};
}

size_t mq_image_places(struct mq_image *image, uint64_t address, bool use_debug, struct mq_place *places,
                       size_t most)
{
    Dwarf_Addr bias = 0;
    Dwarf_Die unit, inlined[MAX_NESTING];
    Dwarf *dwarf = use_debug ? mq_image_dwarf(image, &bias) : NULL;
    const char *function = function_at(image, address);
    if (!function && use_debug && image->module)
        function = function_in_debug_file(image, address);
    places[0] = (struct mq_place){.function = function};
    if (!dwarf || !mq_find_unit(dwarf, address - bias, &unit))
        return 1;
    Dwarf_Line *row = dwarf_getsrc_die(&unit, address - bias);
    if (row && dwarf_lineno(row, &places[0].line) == 0 && places[0].line)
        places[0].file = dwarf_linesrc(row, NULL, NULL);
    size_t count =
        find_inlined(&unit, address - bias, inlined, most - 1 < MAX_NESTING ? most - 1 : MAX_NESTING);
    for (size_t i = 0; i < count; i++) {
        places[i].function = name_of(&inlined[count - 1 - i]);
        places[i + 1] = call_site(&unit, &inlined[count - 1 - i]);
    }
    places[count].function = function;
    return count + 1;
}
