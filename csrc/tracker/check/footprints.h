/* The bytes of the program's memory that a buffer, a count and a datatype cover. */
#ifndef MPIQUEUES_TRACKER_CHECK_FOOTPRINTS_H
#define MPIQUEUES_TRACKER_CHECK_FOOTPRINTS_H

#include "datatypes.h"

struct mqt_footprint {
    int64_t low, high;
    /* `count` items, `stride` bytes apart from `base` upwards. Without a type, it covers all its bounds. */
    struct mqt_datatype *type;
    int64_t base, count, stride;
};

/* False if it covers nothing, or the datatype's segments are not known. It takes no reference. */
bool mqt_make_footprint(struct mqt_footprint *footprint, mqt_word buffer, int64_t count,
                        struct mqt_datatype *type);
int64_t mqt_count_pieces(const struct mqt_footprint *footprint);
/* Whether they share a byte. It gives up, with false, when it has used up `steps`. */
bool mqt_overlap(const struct mqt_footprint *one, const struct mqt_footprint *other, int64_t *steps);
/* False if it cannot be read, as when it is a device's memory or has been unmapped. */
bool mqt_checksum(const struct mqt_footprint *footprint, uint64_t *checksum);
/* Copies up to `size` bytes from its beginning. Returns how many, which is 0 if it cannot be read. */
size_t mqt_copy_beginning(const struct mqt_footprint *footprint, unsigned char *copy, size_t size);

#endif
