/* What the readers of the providers share: the state of one reading, and libfabric's containers. */
#ifndef MPIQUEUES_LIBFABRIC_READING_H
#define MPIQUEUES_LIBFABRIC_READING_H

#include "endpoint.h"

/* Offsets in the common part of an endpoint, and of a domain. */
enum { OFI_ENDPOINT_DOMAIN = 80, OFI_ENDPOINT_ADDRESSES = 88, OFI_ENDPOINT_RECEIVE_QUEUE = 120 };
enum { OFI_DOMAIN_SIBLINGS = 40, OFI_DOMAIN_FABRIC = 56, OFI_DOMAIN_SHARED_RECEIVES = 72 };
/* The common part's size depends on the release. A provider's own members follow it. */
enum { OFI_SMALLEST_ENDPOINT = 376, OFI_LARGEST_ENDPOINT = 400 };
/* Flags of the public interface. */
enum { OFI_TAGGED = 1 << 3, OFI_REMOTE_DATA = 1 << 17 };
/* The operation in the headers that rxm and shm send. */
enum { OFI_TAGGED_MESSAGE = 1 };

struct ofi_reading {
    struct ofi *ofi;
    struct mq_reader *reader;
    uint64_t endpoint, address_limit;
};

#define OFI_BLANK_OPERATION(which)                                                                           \
    ((struct ofi_operation){.queue = (which),                                                                \
                            .address = OFI_NO_ADDRESS,                                                       \
                            .bytes = MQ_UNKNOWN_WIDE,                                                        \
                            .transfer = MQ_UNKNOWN_WIDE,                                                     \
                            .protocol = MQ_UNKNOWN,                                                          \
                            .has_tag = true})

static inline uint64_t ofi_word(const struct ofi_reading *reading, uint64_t object, int offset)
{
    return mq_read_unsigned(reading->reader, object + (uint64_t)offset, 8);
}

static inline uint64_t ofi_unsigned(const struct ofi_reading *reading, uint64_t object, int offset, int size)
{
    return mq_read_unsigned(reading->reader, object + (uint64_t)offset, size);
}

static inline bool ofi_is(const struct ofi_reading *reading, uint64_t object, uint64_t class)
{
    return object && object % 8 == 0 && ofi_word(reading, object, 0) == class;
}

/* The name of an endpoint's provider, and that of its device. Each is left empty if it cannot be read. */
void ofi_read_names(const struct ofi_reading *reading, uint64_t endpoint, char provider[OFI_NAME_SIZE],
                    char device[OFI_NAME_SIZE]);
/* The bytes in an array of `struct iovec`, or MQ_UNKNOWN_WIDE. */
uint64_t ofi_capacity(const struct ofi_reading *reading, uint64_t pieces, uint64_t count);

/* Each returns false at the limit. */
bool ofi_add_operation(struct ofi_reading *reading, const struct ofi_operation *operation);
bool ofi_add_connection(struct ofi_reading *reading, const struct ofi_connection *connection);
/* Says that a queue's structures were not as expected. */
void ofi_mark_torn(struct ofi_reading *reading, int queue);

/* Returns false for an item that is not as expected, which ends the walk. */
typedef bool ofi_visitor(struct ofi_reading *reading, uint64_t item, void *context);

/* Each returns whether it saw the whole container, and could read all that the visitor asked for. */
bool ofi_walk_single_list(struct ofi_reading *reading, uint64_t list, ofi_visitor *visit, void *context);
bool ofi_walk_double_list(struct ofi_reading *reading, uint64_t list, ofi_visitor *visit, void *context);
/* An array that is indexed by address, each of whose items has a single list at `list_offset`. The visitor's
 * context points to the address. */
bool ofi_walk_by_address(struct ofi_reading *reading, uint64_t array, int list_offset, ofi_visitor *visit);
uint64_t ofi_array_item_size(const struct ofi_reading *reading, uint64_t array);

/* A pool hands its buffers out in order, and takes a freed one before any that it has never used. */
struct ofi_pool_visitor {
    bool (*was_used)(const struct ofi_reading *reading, uint64_t buffer);
    ofi_visitor *in_use, *freed; /* The second may be null. */
};
bool ofi_walk_pool(struct ofi_reading *reading, uint64_t pool, const struct ofi_pool_visitor *visitor,
                   void *context);
/* The size of its buffers, or 0 if it is no pool. */
uint64_t ofi_pool_buffer_size(const struct ofi_reading *reading, uint64_t pool);
/* Where an object points to a pool of such buffers, or 0. */
int ofi_find_pool(const struct ofi_reading *reading, uint64_t object, int end, uint64_t buffer_size);

#endif
