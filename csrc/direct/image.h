/* One ELF file, mapped once however many ranks use it. Addresses are link-time ones. */
#ifndef MPIQUEUES_IMAGE_H
#define MPIQUEUES_IMAGE_H

#include "names.h"
#include <elfutils/libdwfl.h>
#include <gelf.h>
#include <stdbool.h>

/* The smallest that a page can be. Any kernel's pages are made of whole ones. */
#define MQ_PAGE 4096

struct mq_image {
    char *path;
    uint64_t key; /* Looks random, and differs for every image that was ever opened. */
    Elf *elf;
    Dwarf_CFI *cfi;
    uint64_t low, high; /* What its segments span. */
    /* Symbols that every module sees, those private to this one, and the first words of both. */
    struct mq_names exported, private, families;
    /* The rest is loaded on first use. */
    struct mq_function *functions;
    size_t function_count;
    Dwfl *session;
    Dwfl_Module *module;
    struct mq_names types, globals, records;
    bool types_loaded, globals_loaded;
};

typedef void mq_symbol_visitor(void *context, const char *name, const GElf_Sym *symbol);

/* Closes `file`. `path` leads to separate debug information. Null if it is not an ELF file. */
struct mq_image *mq_image_open(int file, const char *path);
void mq_image_close(struct mq_image *image);
/* The address at which a page-aligned file offset of executable code was linked. */
bool mq_image_address(const struct mq_image *image, uint64_t offset, uint64_t *address);
/* Copies up to `size` bytes that a process cannot have changed, and returns how many. */
size_t mq_image_read(const struct mq_image *image, uint64_t address, size_t size, void *bytes);

/* The first word of a name, with its underscore: "ucp_" for ucp_worker_t. */
struct mq_name mq_family_of(const char *name);
/* Visits the functions and variables that a file defines. */
void mq_each_symbol(Elf *elf, mq_symbol_visitor *visit, void *context);
/* Null if the file has no debug information. Its addresses are link-time ones less `bias`. */
Dwarf *mq_image_dwarf(struct mq_image *image, Dwarf_Addr *bias);

#endif
