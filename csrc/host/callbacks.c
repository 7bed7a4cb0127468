#include "callbacks.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct mqs_type {
    mqs_type *next;
    char name[MQ_MAX_NAME];
    char layout[]; /* As `mq_target.layout` gives it, terminated. Empty for a missing type. */
};

/* The text may hold target data, so it is never used as a format. */
static void print(const char *format, ...)
{
    if (format)
        (void)fputs(format, stderr);
}

static char *error_string(int code)
{
    static char ok[] = "no error", none[] = "no information", end[] = "end of list",
                other[] = "unknown error";
    char *const known[] = {ok, none, end};
    return code >= MQS_OK && code <= MQS_END_OF_LIST ? known[code] : other;
}

static void put_image_info(mqs_image *image, void *info)
{
    image->info = info;
}

static void *get_image_info(mqs_image *image)
{
    return image->info;
}

static void put_process_info(mqs_process *process, void *info)
{
    process->info = info;
}

static void *get_process_info(mqs_process *process)
{
    return process->info;
}

static void type_sizes(mqs_process *process, mqs_type_sizes *sizes)
{
    *sizes = process->abi.sizes;
}

static bool is_name(const char *name)
{
    return name && *name && strnlen(name, MQ_MAX_NAME) < MQ_MAX_NAME;
}

static bool look_up(const mqs_image *image, const char *name, uint64_t *value)
{
    size_t prefix = strlen(MQSX_FOUND);
    if (strncmp(name, MQSX_FOUND, prefix) != 0)
        return image->target->symbol(image->target->context, name, value);
    for (int i = 0; i < MQSX_MAX_FOUND && image->found[i].name[0]; i++)
        if (strncmp(name + prefix, image->found[i].name, sizeof image->found[i].name) == 0) {
            *value = image->found[i].value;
            return true;
        }
    return false;
}

static int find_symbol(mqs_image *image, const char *name, mqs_address *address)
{
    uint64_t found;
    if (!is_name(name) || !look_up(image, name, &found))
        return MQS_NO_INFORMATION;
    if (address)
        *address = (mqs_address)found;
    return MQS_OK;
}

static int find_function(mqs_image *image, const char *name, int language, mqs_address *address)
{
    (void)language;
    return find_symbol(image, name, address);
}

static mqs_type *load_type(mqs_image *image, const char *name)
{
    char *text = malloc(MQ_MAX_TRANSFER);
    size_t length = text ? image->target->layout(image->target->context, name, text) : 0;
    mqs_type *type = text ? calloc(1, sizeof *type + length + 1) : NULL;
    if (type) {
        memcpy(type->name, name, strlen(name) + 1);
        memcpy(type->layout, text, length);
        type->next = image->types;
        image->types = type;
    }
    free(text);
    return type;
}

static mqs_type *find_type(mqs_image *image, const char *name, int language)
{
    (void)language;
    if (!is_name(name))
        return NULL;
    mqs_type *type = image->types;
    while (type && strcmp(type->name, name) != 0)
        type = type->next;
    if (!type)
        type = load_type(image, name);
    if (type && type->layout[0])
        return type;
    memcpy(image->missing_type, name, strlen(name) + 1);
    return NULL;
}

static int field_offset(mqs_type *type, const char *name)
{
    if (!type || !is_name(name))
        return -1;
    size_t length = strlen(name);
    for (const char *line = strchr(type->layout, '\n'); line; line = strchr(line + 1, '\n'))
        if (strncmp(line + 1, name, length) == 0 && line[1 + length] == ' ')
            return (int)strtol(line + 1 + length, NULL, 10);
    return -1;
}

static int size_of(mqs_type *type)
{
    return type ? (int)strtol(type->layout, NULL, 10) : 0;
}

static int global_rank(mqs_process *process)
{
    return process->world_rank;
}

static mqs_image *image_of(mqs_process *process)
{
    return &process->image;
}

static int fetch(mqs_process *process, mqs_address address, int size, void *bytes)
{
    if (size == 0 || (size > 0 && bytes && mq_cache_read(&process->cache, address, (size_t)size, bytes)))
        return MQS_OK;
    process->faults++;
    process->fault_address = address;
    return MQS_NO_INFORMATION;
}

static void target_to_host(mqs_process *process, const void *in, void *out, int size)
{
    if (size <= 0)
        return;
    mq_copy(out, in, (size_t)size);
    if (process->abi.big_endian == (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__))
        return;
    unsigned char *bytes = out;
    for (int low = 0, high = size - 1; low < high; low++, high--) {
        unsigned char byte = bytes[low];
        bytes[low] = bytes[high];
        bytes[high] = byte;
    }
}

const mqs_basic_callbacks mq_basic_callbacks = {
    malloc, free, print, error_string, put_image_info, get_image_info, put_process_info, get_process_info,
};
const mqs_image_callbacks mq_image_callbacks = {
    type_sizes, find_function, find_symbol, find_type, field_offset, size_of,
};
const mqs_process_callbacks mq_process_callbacks = {global_rank, image_of, fetch, target_to_host};

void mq_process_release(mqs_process *process)
{
    mq_cache_clear(&process->cache);
    while (process->image.types) {
        mqs_type *next = process->image.types->next;
        free(process->image.types);
        process->image.types = next;
    }
}
