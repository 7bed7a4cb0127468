#include "han.h"
#include "containers.h"
#include <stdlib.h>
#include <string.h>

/* A communicator's table has a function and a module for each collective. The blocking ones come first. */
enum { BLOCKING_COLLECTIVES = 17 };

/* A split that nobody has named is called "MPI COMM 5 SPLIT FROM 0" or "... SPLIT_TYPE FROM 0". */
static uint64_t split_from(const struct ompi *ompi, const char *name)
{
    const char *from = strstr(name, " SPLIT") ? strstr(name, " FROM ") : NULL;
    if (!from)
        return 0;
    int32_t index = (int32_t)strtol(from + strlen(" FROM "), NULL, 10);
    uint64_t parent = ompi_array_item(ompi, mq_symbol(ompi->reader, "ompi_mpi_communicators"), index);
    return ompi_is(ompi, parent, CLASS_COMMUNICATOR) ? parent : 0;
}

/* The class is not exported, but a descriptor starts with its name. */
static bool is_han_module(const struct ompi *ompi, uint64_t module)
{
    char name[32];
    uint64_t descriptor = module ? ompi_word(ompi, module, ompi->class_offset) : 0;
    if (!descriptor)
        return false;
    mq_read_text(ompi->reader, ompi_word(ompi, descriptor, 0), name, sizeof name);
    return strcmp(name, "mca_coll_han_module_t") == 0;
}

static uint64_t han_module_of(const struct ompi *ompi, uint64_t comm)
{
    int word = ompi->reader->word;
    uint64_t table = ompi_word(ompi, comm, ompi->comm.collectives), previous = 0;
    for (int i = 0; table && i < BLOCKING_COLLECTIVES; i++) {
        uint64_t module = ompi_word(ompi, table, (2 * i + 1) * word);
        if (module != previous && is_han_module(ompi, module))
            return module;
        previous = module;
    }
    return 0;
}

static bool is_listed(const struct ompi *ompi, uint64_t array, int count, uint64_t comm)
{
    for (int i = 0; array && i < count; i++)
        if (ompi_word(ompi, array, i * ompi->reader->word) == comm)
            return true;
    return false;
}

/* After its base class, a flag, an int and a pointer, the module points to an array of communicators within
 * the node and to one of those across nodes. Further on it holds one more of each, side by side. */
static bool holds(const struct ompi *ompi, uint64_t module, uint64_t comm)
{
    int word = ompi->reader->word;
    uint64_t descriptor = ompi_word(ompi, module, ompi->class_offset);
    int arrays = ompi_class_size(ompi, ompi_word(ompi, descriptor, word)) + 8 + word;
    if (is_listed(ompi, ompi_word(ompi, module, arrays), ompi->major >= 6 ? 3 : 2, comm) ||
        is_listed(ompi, ompi_word(ompi, module, arrays + word), 2, comm))
        return true;
    int end = ompi_class_size(ompi, descriptor) - word;
    for (int offset = arrays + 2 * word; offset < end; offset += word) {
        uint64_t within = ompi_word(ompi, module, offset), across = ompi_word(ompi, module, offset + word);
        if ((within == comm && ompi_is(ompi, across, CLASS_COMMUNICATOR)) ||
            (across == comm && ompi_is(ompi, within, CLASS_COMMUNICATOR)))
            return true;
    }
    return false;
}

uint64_t ompi_han_owner(const struct ompi *ompi, uint64_t comm, const char *name)
{
    uint64_t parent = split_from(ompi, name);
    uint64_t module = parent ? han_module_of(ompi, parent) : 0;
    return module && holds(ompi, module, comm) ? parent : 0;
}
