/* Structure layouts from an image's DWARF. */
#ifndef MPIQUEUES_TYPES_H
#define MPIQUEUES_TYPES_H

#include "image.h"

/* Every typedef, structure and union that leads to a definition, with a key for `mq_type_fields`. */
void mq_image_types(struct mq_image *image, mq_name_sink *sink, void *context);
/* Each member's offset, with those of anonymous members. Returns the size, or -1. */
int mq_type_fields(struct mq_image *image, uint64_t key, mq_name_sink *sink, void *context);

#endif
