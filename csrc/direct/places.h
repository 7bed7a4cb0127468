/* The functions and source lines that an address of an image belongs to. */
#ifndef MPIQUEUES_PLACES_H
#define MPIQUEUES_PLACES_H

#include "image.h"

struct mq_place {
    const char *function, *file; /* Null where unknown. They last as long as the image. */
    int line;
};

/* The functions inlined at an address, innermost first, then the one that holds them. Returns how many
 * places it wrote: at least one. Without `use_debug` there is only the symbol table's name. */
size_t mq_image_places(struct mq_image *image, uint64_t address, bool use_debug, struct mq_place *places,
                       size_t most);

/* The compilation unit, and the function in it, that hold an address as the debug information gives it. */
bool mq_find_unit(Dwarf *dwarf, uint64_t address, Dwarf_Die *unit);
bool mq_find_function(Dwarf_Die *unit, uint64_t address, Dwarf_Die *function);

#endif
