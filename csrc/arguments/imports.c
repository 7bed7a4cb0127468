#include "imports.h"
#include <stdlib.h>
#include <string.h>

enum { MAX_ENTRIES = 256 };

static const char *const final_functions[] = {"__assert_fail", "__stack_chk_fail", "abort", "exit", "_exit"};

/* The loader has usually added the bias already. */
static uint64_t in_memory(const struct mqa_module *module, uint64_t address)
{
    return address < module->bias ? address + module->bias : address;
}

static struct mqa_relocations load_table(const struct mqa_module *module, uint64_t address, uint64_t size)
{
    Elf64_Rela *items = size && size <= MQA_MAX_READ ? malloc(size) : NULL;
    bool is_read = items && mqa_read(module->memory, in_memory(module, address), size, items);
    return (struct mqa_relocations){items, is_read ? size / sizeof *items : 0};
}

void mqa_load_imports(struct mqa_imports *imports, const struct mqa_module *module)
{
    Elf64_Dyn entries[MAX_ENTRIES];
    uint64_t values[DT_JMPREL + 1] = {0}, unnamed = 0;
    size_t count = 0;
    for (const Elf64_Phdr *segment = module->segments; segment < module->segments + module->segment_count;
         segment++)
        if (segment->p_type == PT_DYNAMIC && segment->p_memsz <= sizeof entries &&
            mqa_read(module->memory, module->bias + segment->p_vaddr, segment->p_memsz, entries))
            count = segment->p_memsz / sizeof *entries;
    for (size_t i = 0; i < count && entries[i].d_tag != DT_NULL; i++) {
        if (entries[i].d_tag == DT_RELACOUNT) /* These come first, and are most of the table. */
            unnamed = entries[i].d_un.d_val * sizeof(Elf64_Rela);
        else if (entries[i].d_tag > 0 && entries[i].d_tag <= DT_JMPREL)
            values[entries[i].d_tag] = entries[i].d_un.d_val;
    }
    imports->module = module;
    imports->symbols = in_memory(module, values[DT_SYMTAB]);
    imports->names = in_memory(module, values[DT_STRTAB]);
    imports->tables[0] = load_table(module, values[DT_JMPREL], values[DT_PLTRELSZ]);
    imports->tables[1] = load_table(module, values[DT_RELA] + unnamed, values[DT_RELASZ] - unnamed);
}

void mqa_free_imports(struct mqa_imports *imports)
{
    free(imports->tables[0].items);
    free(imports->tables[1].items);
}

static bool is_final(const struct mqa_imports *imports, const Elf64_Rela *relocation)
{
    const struct mqa_memory *memory = imports->module->memory;
    uint64_t kind = ELF64_R_TYPE(relocation->r_info), index = ELF64_R_SYM(relocation->r_info);
    Elf64_Sym symbol;
    char name[sizeof "__stack_chk_fail" + 1] = "";
    if ((kind != memory->processor->jump_slot && kind != memory->processor->global_data) ||
        !mqa_read(memory, imports->symbols + index * sizeof symbol, sizeof symbol, &symbol) ||
        !mqa_read(memory, imports->names + symbol.st_name, sizeof name - 1, name))
        return false;
    for (size_t i = 0; i < sizeof final_functions / sizeof *final_functions; i++)
        if (strcmp(name, final_functions[i]) == 0)
            return true;
    return false;
}

bool mqa_never_returns(const struct mqa_imports *imports, uint64_t slot)
{
    for (const struct mqa_relocations *table = imports->tables; table < imports->tables + 2; table++)
        for (size_t i = 0; i < table->count; i++)
            if (table->items[i].r_offset + imports->module->bias == slot)
                return is_final(imports, &table->items[i]);
    return false;
}
