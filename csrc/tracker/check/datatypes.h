/* What a datatype holds and where, as the MPI tells how it was made. */
#ifndef MPIQUEUES_TRACKER_CHECK_DATATYPES_H
#define MPIQUEUES_TRACKER_CHECK_DATATYPES_H

#include "../root.h"

enum { MQT_MOST_FIELDS = 48 };

/* Consecutive elements of one predefined type. The name is "?" if it is not known. */
struct mqt_elements {
    char name[32];
    int64_t size, count;
};

struct mqt_segment {
    int64_t start, end;
};

struct mqt_datatype {
    int64_t references;
    int64_t size, extent;
    /* Its type signature repeats these fields. If there were too many, they are only its beginning. */
    struct mqt_elements fields[MQT_MOST_FIELDS];
    int field_count;
    bool is_cut;
    uint32_t signature; /* The number of those fields in the journal, or 0 until they are there. */
    /* The bytes that one item covers, in order and apart. There are none if that is not known. */
    struct mqt_segment *segments;
    size_t segment_count;
};

/* Asks the MPI, so it must not be called under the lock. Returns a reference, or null. */
struct mqt_datatype *mqt_read_datatype(mqt_word handle);

/* Both take null. Use them under the lock. */
struct mqt_datatype *mqt_hold_datatype(struct mqt_datatype *type);
void mqt_drop_datatype(struct mqt_datatype *type);

#endif
