/* What any compilation unit of an image defines for all the others. It is indexed on first use. */
#ifndef MPIQUEUES_GLOBALS_H
#define MPIQUEUES_GLOBALS_H

#include "../image.h"

/* Each is false, and leaves `found` as it is, unless the name stands for just one thing. */
bool mq_find_global(struct mq_image *image, const char *name, Dwarf_Die *found);
bool mq_find_record(struct mq_image *image, const char *name, Dwarf_Die *found);

#endif
