/* Which of the functions that a module imports never return. Unrelated code follows a call to one. */
#ifndef MPIQUEUES_IMPORTS_H
#define MPIQUEUES_IMPORTS_H

#include "code.h"

struct mqa_imports {
    const struct mqa_module *module;
    uint64_t symbols, names;
    struct mqa_relocations {
        Elf64_Rela *items;
        size_t count;
    } tables[2];
};

/* What cannot be read is left empty. */
void mqa_load_imports(struct mqa_imports *imports, const struct mqa_module *module);
void mqa_free_imports(struct mqa_imports *imports);
/* `slot` is the address of an entry in the global offset table. */
bool mqa_never_returns(const struct mqa_imports *imports, uint64_t slot);

#endif
