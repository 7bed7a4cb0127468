#include "datatypes.h"
#include "pools.h"
#include "search.h"

enum { SIZE = 8, NAME = 64 };
enum { CHAR_HANDLE = 0x4c000101 };

static bool is_predefined_array(const struct mpich *mpich, uint64_t address)
{
    char name[16];
    uint64_t second = address + (uint64_t)mpich->datatypes.object_size;
    return mpich_handle(mpich, second) == CHAR_HANDLE &&
           strcmp(mq_read_text(mpich->reader, second + NAME, name, sizeof name), "MPI_CHAR") == 0;
}

static uint64_t predefined_array(struct mpich *mpich)
{
    static const struct mpich_variable array = {"predefined", "MPIR_Datatype_builtin", is_predefined_array,
                                                true};
    struct mpich_pool pool;
    if (!mpich->datatypes.object_size &&
        mpich_load_pool(mpich, mpich_find_pool(mpich, MPICH_DATATYPE), MPICH_DATATYPE, &pool)) {
        mpich->datatypes.object_size = pool.object_size;
        mpich->datatypes.predefined = mpich_find_variable(mpich, &array);
    }
    return mpich->datatypes.predefined;
}

static uint64_t datatype_object(struct mpich *mpich, uint32_t handle)
{
    if (MPICH_KIND(handle) != MPICH_DATATYPE)
        return 0;
    if (MPICH_STORAGE(handle) != MPICH_BUILTIN)
        return mpich_object_of(mpich, handle);
    /* MPICH 5 keeps its own form of a predefined handle, with the same low byte. */
    uint64_t array = predefined_array(mpich), index = handle & 0xff;
    uint64_t object = array + index * (uint64_t)mpich->datatypes.object_size;
    return array && index && (mpich_handle(mpich, object) & 0xfc0000ff) == (handle & 0xfc0000ff) ? object : 0;
}

/* A datatype that cannot be found has no name or size, which casts no doubt on the request that uses it. */
static void look_up(struct mpich *mpich, uint32_t handle)
{
    struct mpich_datatypes *last = &mpich->datatypes;
    char name[MPICH_NAME_SIZE] = "";
    uint64_t earlier_faults = mpich->reader->faults, object = datatype_object(mpich, handle);
    uint64_t faults = mpich->reader->faults, size = object ? mpich_word(mpich, object, SIZE) : 0;
    bool is_found = object && mpich->reader->faults == faults,
         is_derived = MPICH_STORAGE(handle) != MPICH_BUILTIN;
    if (is_found)
        mq_read_text(mpich->reader, object + NAME, name, sizeof name);
    last->handle = handle;
    last->name = *name || (is_found && is_derived) ? mq_name(mpich->provider, *name ? name : "derived") : 0;
    if (is_derived)
        last->size = is_found ? size : MQ_UNKNOWN_WIDE;
    else
        last->size = handle >> 8 & 0xff;
    mpich->reader->faults = earlier_faults;
}

bool mpich_set_datatype(struct mpich *mpich, struct mq_operation *operation, uint32_t handle)
{
    const struct mpich_datatypes *last = &mpich->datatypes;
    if (MPICH_KIND(handle) != MPICH_DATATYPE)
        return false;
    if (handle != last->handle)
        look_up(mpich, handle);
    operation->datatype = last->name;
    operation->datatype_size = last->size <= INT64_MAX ? last->size : MQ_UNKNOWN_WIDE;
    return true;
}

bool mpich_set_data(struct mpich *mpich, struct mq_operation *operation, uint64_t buffer, uint64_t count,
                    uint32_t datatype)
{
    if (count > INT64_MAX || !mpich_set_datatype(mpich, operation, datatype))
        return false;
    int64_t bytes;
    operation->buffer = buffer;
    operation->count = count;
    if (count == 0)
        operation->bytes = 0;
    else if (operation->datatype_size != MQ_UNKNOWN_WIDE &&
             !__builtin_mul_overflow(count, operation->datatype_size, &bytes))
        operation->bytes = (uint64_t)bytes;
    return true;
}
