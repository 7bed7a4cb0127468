#include "containers.h"

#define MAX_ITEMS ((uint64_t)4 * MQSX_MAX_OPERATIONS)
#define MAX_ITEM_SIZE 65536

struct ompi_links ompi_read_links(const struct ompi *ompi, uint64_t item)
{
    int next = ompi->classes[CLASS_OBJECT].size;
    return (struct ompi_links){ompi_word(ompi, item, next), ompi_word(ompi, item, next + ompi->reader->word)};
}

/* Each item must point back to the one before it. That catches a half-made update, and it means that
 * no item is visited twice, since the way back from it is unique. */
static bool walk_links(const struct ompi *ompi, uint64_t head, ompi_recaller *recall, ompi_visitor *visit,
                       void *context, uint64_t *count)
{
    struct ompi_links links = ompi_read_links(ompi, head);
    for (uint64_t item = head; links.next && *count < MAX_ITEMS; ++*count) {
        uint64_t following = links.next;
        const struct ompi_links *known = recall ? recall(context, following) : NULL;
        links = known ? *known : ompi_read_links(ompi, following);
        if (links.previous != item)
            return false;
        if (following == head)
            return true;
        if (!visit(context, following))
            return false;
        item = following;
    }
    return false;
}

bool ompi_walk_known_list(const struct ompi *ompi, uint64_t list, ompi_recaller *recall, ompi_visitor *visit,
                          void *context)
{
    int sentinel = ompi->classes[CLASS_OBJECT].size, length = sentinel + ompi->classes[CLASS_LIST_ITEM].size;
    uint64_t count = 0;
    return ompi_is(ompi, list, CLASS_LIST) &&
           walk_links(ompi, list + (uint64_t)sentinel, recall, visit, context, &count) &&
           count == ompi_word(ompi, list, length);
}

bool ompi_walk_list(const struct ompi *ompi, uint64_t list, ompi_visitor *visit, void *context)
{
    return ompi_walk_known_list(ompi, list, NULL, visit, context);
}

bool ompi_walk_ring(const struct ompi *ompi, uint64_t first, ompi_visitor *visit, void *context)
{
    uint64_t count = 0;
    return !first || (visit(context, first) && walk_links(ompi, first, NULL, visit, context, &count));
}

struct pool_walk {
    const struct ompi *ompi;
    enum ompi_class class;
    uint64_t alignment, stride, left;
    ompi_visitor *visit;
    void *context;
};

/* A chunk does not record how many items it holds; they end where the class pointers do. */
static bool walk_chunk(void *context, uint64_t chunk)
{
    struct pool_walk *walk = context;
    uint64_t item = chunk + (uint64_t)walk->ompi->classes[CLASS_POOL_ITEM].size;
    item = (item + walk->alignment - 1) & ~(walk->alignment - 1);
    for (; walk->left && ompi_is(walk->ompi, item, walk->class); item += walk->stride) {
        walk->left--;
        if (!walk->visit(walk->context, item))
            return false;
    }
    return true;
}

bool ompi_walk_pool(const struct ompi *ompi, uint64_t pool, enum ompi_class class, ompi_visitor *visit,
                    void *context)
{
    uint64_t size = ompi_word(ompi, pool, ompi->pool.item_size),
             alignment = ompi_word(ompi, pool, ompi->pool.alignment);
    if (!ompi_is(ompi, pool, CLASS_POOL) || size < (uint64_t)ompi->classes[class].size ||
        size > MAX_ITEM_SIZE || !alignment || alignment > MAX_ITEM_SIZE || (alignment & (alignment - 1)))
        return false;
    struct pool_walk walk = {
        ompi,
        class,
        alignment,
        (size + alignment - 1) & ~(alignment - 1),
        ompi_word(ompi, pool, ompi->pool.allocated),
        visit,
        context,
    };
    return ompi_walk_list(ompi, pool + (uint64_t)ompi->pool.chunks, walk_chunk, &walk) && walk.left == 0;
}

int32_t ompi_array_size(const struct ompi *ompi, uint64_t array)
{
    int32_t size = ompi_is(ompi, array, CLASS_ARRAY) ? ompi_int(ompi, array, ompi->array.size) : -1;
    return size >= 0 && size <= MQSX_MAX_RANKS ? size : -1;
}

uint64_t ompi_array_item(const struct ompi *ompi, uint64_t array, int64_t index)
{
    if (index < 0 || index >= ompi_array_size(ompi, array))
        return 0;
    return mq_read_word(ompi->reader,
                        ompi_word(ompi, array, ompi->array.items) + (uint64_t)(index * ompi->reader->word));
}
