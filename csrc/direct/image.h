/* One ELF file, opened once however many ranks have it mapped. Addresses are link-time ones. */
#ifndef MPIQUEUES_IMAGE_H
#define MPIQUEUES_IMAGE_H

#include <elfutils/libdwfl.h>
#include <stdbool.h>

struct mq_image {
    int file;
    char *path;
    Elf *elf;
    Dwarf_CFI *cfi;
    /* The rest is loaded on first use. */
    struct mq_function *functions;
    size_t function_count;
    Dwfl *session;
    Dwfl_Module *module;
};

typedef void mq_name_sink(void *context, const char *name, uint64_t value);

/* Takes over `file`; -1 stands for the kernel's vDSO. `path` leads to separate debug information. */
struct mq_image *mq_image_open(int file, const char *path);
void mq_image_close(struct mq_image *image);
/* The address at which a page-aligned file offset of executable code was linked. */
bool mq_image_address(const struct mq_image *image, uint64_t offset, uint64_t *address);

void mq_image_symbols(const struct mq_image *image, mq_name_sink *sink, void *context);
const char *mq_image_function(struct mq_image *image, uint64_t address);
/* Null if the file has no debug information. Its addresses are link-time ones less `bias`. */
Dwarf *mq_image_dwarf(struct mq_image *image, Dwarf_Addr *bias);
const char *mq_image_line(struct mq_image *image, uint64_t address, int *line);

#endif
