/* Structure layouts from an image's DWARF. */
#ifndef MPIQUEUES_TYPES_H
#define MPIQUEUES_TYPES_H

#include "image.h"

/* Fills `image->types` with every typedef, structure and union that leads to a definition. */
void mq_image_load_types(struct mq_image *image);
/* Writes "SIZE\nFIELD OFFSET\n...", with the members of anonymous members.
 * Returns the length, or 0 if the type is absent or does not fit. */
size_t mq_image_layout(struct mq_image *image, const char *name, char *text, size_t capacity);

#endif
