#include "datatypes.h"
#include "../abi.h"
#include <stdlib.h>
#include <string.h>

enum { MOST_DEPTH = 32, MOST_STEPS = 1 << 22, MOST_DIMENSIONS = 32 };
enum { MOST_SEGMENTS = 1 << 19, MOST_SEGMENTS_IN_ALL = 1 << 22 };

/* What a datatype's constructor was given. */
struct recipe {
    enum mqt_combiner combiner;
    int64_t *numbers; /* The integers, then the addresses, then the large counts. */
    int64_t integer_count, part_count;
    mqt_word parts; /* An array of handles. */
};

struct builder {
    struct mqt_datatype *type;
    size_t capacity;
    int64_t *steps; /* Those left for the whole datatype, with its parts. */
    bool has_failed;
};

static size_t segments_in_all;

struct mqt_datatype *mqt_hold_datatype(struct mqt_datatype *type)
{
    if (type)
        type->references++;
    return type;
}

void mqt_drop_datatype(struct mqt_datatype *type)
{
    if (!type || --type->references)
        return;
    __atomic_sub_fetch(&segments_in_all, type->segment_count, __ATOMIC_RELAXED);
    free(type->segments);
    free(type);
}

/* `counts` are those of integers, addresses, large counts and datatypes. The plain call is an error for a
 * datatype that a large-count call made. */
static enum mqt_combiner read_envelope(mqt_word handle, int64_t counts[4])
{
    int code = 0, integers = 0, addresses = 0, types = 0, result;
    if (mqt_abi.Type_get_envelope_c) {
        result = mqt_abi.Type_get_envelope_c(handle, &counts[0], &counts[1], &counts[2], &counts[3], &code);
    } else {
        result = mqt_abi.Type_get_envelope(handle, &integers, &addresses, &types, &code);
        counts[0] = integers, counts[1] = addresses, counts[2] = 0, counts[3] = types;
    }
    for (int combiner = 0; result == 0 && combiner < MQT_OTHER_COMBINER; combiner++)
        if (mqt_abi.combiners[combiner] == code)
            return combiner;
    return MQT_OTHER_COMBINER;
}

static bool is_derived(enum mqt_combiner combiner)
{
    return combiner != MQT_NAMED && combiner != MQT_OTHER_COMBINER;
}

static bool read_contents(mqt_word handle, const int64_t counts[4], struct recipe *recipe)
{
    int *integers = calloc((size_t)counts[0] + 1, sizeof *integers);
    intptr_t *addresses = calloc((size_t)counts[1] + 1, sizeof *addresses);
    int64_t *numbers = calloc((size_t)(counts[0] + counts[1] + counts[2]) + 1, sizeof *numbers);
    void *parts = calloc((size_t)counts[3] + 1, sizeof(mqt_word));
    bool is_read = integers && addresses && numbers && parts;
    if (is_read && mqt_abi.Type_get_contents_c)
        is_read = mqt_abi.Type_get_contents_c(handle, counts[0], counts[1], counts[2], counts[3], integers,
                                              addresses, numbers + counts[0] + counts[1], parts) == 0;
    else if (is_read)
        is_read = mqt_abi.Type_get_contents(handle, (int)counts[0], (int)counts[1], (int)counts[3], integers,
                                            addresses, parts) == 0;
    for (int64_t i = 0; is_read && i < counts[0] + counts[1]; i++)
        numbers[i] = i < counts[0] ? integers[i] : addresses[i - counts[0]];
    free(integers);
    free(addresses);
    *recipe = (struct recipe){recipe->combiner, numbers, counts[0], is_read ? counts[3] : 0, (mqt_word)parts};
    return is_read;
}

/* The MPI hands out a reference to each part that is not predefined. */
static void release_recipe(const struct recipe *recipe)
{
    for (int i = 0; i < recipe->part_count; i++) {
        int64_t counts[4];
        size_t width = mqt_abi.integer_handles ? sizeof(uint32_t) : sizeof(mqt_word);
        if (is_derived(read_envelope(mqt_handle_at(recipe->parts, i), counts)))
            mqt_abi.Type_free(mqt_pointer(recipe->parts + (size_t)i * width));
    }
    free(recipe->numbers);
    free(mqt_pointer(recipe->parts));
}

static void add_elements(struct mqt_datatype *type, const struct mqt_elements *elements, int64_t count)
{
    struct mqt_elements *last = type->field_count ? &type->fields[type->field_count - 1] : NULL;
    if (last && !type->is_cut && last->size == elements->size && strcmp(last->name, elements->name) == 0) {
        last->count += count;
    } else if (type->is_cut || type->field_count == MQT_MOST_FIELDS) {
        type->is_cut = true;
    } else {
        type->fields[type->field_count] = *elements;
        type->fields[type->field_count++].count = count;
    }
}

/* For a member of a struct. */
static void add_fields(struct mqt_datatype *type, const struct mqt_datatype *part, int64_t items)
{
    int64_t bytes = items * part->size;
    if (bytes > 0 && part->field_count == 1 && !part->is_cut) {
        add_elements(type, part->fields, bytes / part->fields->size);
        return;
    }
    while (bytes > 0 && !type->is_cut) {
        for (int i = 0; i < part->field_count; i++) {
            add_elements(type, &part->fields[i], part->fields[i].count);
            bytes -= part->fields[i].count * part->fields[i].size;
        }
        type->is_cut |= part->is_cut || !part->field_count;
    }
}

static void add_segment(struct builder *builder, int64_t start, int64_t end)
{
    struct mqt_datatype *type = builder->type;
    builder->has_failed |= --*builder->steps < 0 || type->segment_count == MOST_SEGMENTS;
    if (builder->has_failed)
        return;
    if (type->segment_count && type->segments[type->segment_count - 1].end == start) {
        type->segments[type->segment_count - 1].end = end;
        return;
    }
    if (type->segment_count == builder->capacity) {
        builder->capacity = 2 * builder->capacity + 1;
        struct mqt_segment *larger = realloc(type->segments, builder->capacity * sizeof *larger);
        builder->has_failed = !larger;
        if (!larger)
            return;
        type->segments = larger;
    }
    type->segments[type->segment_count++] = (struct mqt_segment){start, end};
}

static void add_block(struct builder *builder, const struct mqt_datatype *part, int64_t place, int64_t items)
{
    const struct mqt_segment *segments = part->segments;
    builder->has_failed |= --*builder->steps < 0;
    if (items <= 0 || !part->size)
        return;
    builder->has_failed |= !part->segment_count;
    if (part->segment_count == 1 && segments->end - segments->start == part->extent) {
        add_segment(builder, place + segments->start, place + segments->start + items * part->extent);
        return;
    }
    for (; items > 0 && !builder->has_failed; items--, place += part->extent)
        for (size_t i = 0; i < part->segment_count; i++)
            add_segment(builder, place + segments[i].start, place + segments[i].end);
}

static void add_subarray(struct builder *builder, const struct mqt_datatype *part,
                         const struct recipe *recipe)
{
    int64_t rank = recipe->numbers[0], at[MOST_DIMENSIONS] = {0};
    bool is_large = recipe->integer_count == 2; /* Then the order comes before the arrays. */
    bool is_c_order = recipe->numbers[recipe->integer_count - 1] == mqt_abi.order_c;
    const int64_t *sizes = recipe->numbers + 1 + is_large, *lengths = sizes + rank, *starts = lengths + rank;
    builder->has_failed |= rank < 1 || rank > MOST_DIMENSIONS;
    while (!builder->has_failed) {
        int64_t place = 0, stride = part->extent;
        bool carries = true;
        for (int64_t i = 0; i < rank; i++) { /* From the dimension that runs fastest, which is one block. */
            int64_t dimension = is_c_order ? rank - 1 - i : i;
            place += (starts[dimension] + at[i]) * stride;
            stride *= sizes[dimension];
            if (i > 0 && carries) {
                carries = ++at[i] >= lengths[dimension];
                at[i] = carries ? 0 : at[i];
            }
        }
        add_block(builder, part, place, lengths[is_c_order ? rank - 1 : 0]);
        if (carries)
            return;
    }
}

/* For every constructor but that of a struct. */
static void add_blocks(struct builder *builder, const struct mqt_datatype *part, const struct recipe *recipe)
{
    const int64_t *numbers = recipe->numbers;
    enum mqt_combiner combiner = recipe->combiner;
    bool is_in_bytes = combiner == MQT_HVECTOR || combiner == MQT_HINDEXED || combiner == MQT_HINDEXED_BLOCK;
    int64_t count = numbers[0], unit = is_in_bytes ? 1 : part->extent;
    switch (combiner) {
    case MQT_DUP:
    case MQT_RESIZED:
        add_block(builder, part, 0, 1);
        break;
    case MQT_CONTIGUOUS:
        add_block(builder, part, 0, count);
        break;
    case MQT_VECTOR:
    case MQT_HVECTOR:
        for (int64_t i = 0; i < count && !builder->has_failed; i++)
            add_block(builder, part, i * numbers[2] * unit, numbers[1]);
        break;
    case MQT_INDEXED:
    case MQT_HINDEXED:
        for (int64_t i = 0; i < count; i++)
            add_block(builder, part, numbers[1 + count + i] * unit, numbers[1 + i]);
        break;
    case MQT_INDEXED_BLOCK:
    case MQT_HINDEXED_BLOCK:
        for (int64_t i = 0; i < count; i++)
            add_block(builder, part, numbers[2 + i] * unit, numbers[1]);
        break;
    case MQT_SUBARRAY:
        add_subarray(builder, part, recipe);
        break;
    default:
        builder->has_failed = true;
    }
}

static int by_start(const void *left, const void *right)
{
    int64_t one = ((const struct mqt_segment *)left)->start,
            other = ((const struct mqt_segment *)right)->start;
    return (one > other) - (one < other);
}

/* The segments are kept only if they have the size and the bounds that the MPI gives. */
static void finish_segments(const struct builder *builder, int64_t low, int64_t span)
{
    struct mqt_datatype *type = builder->type;
    struct mqt_segment *segments = type->segments;
    size_t kept = 0;
    int64_t size = 0;
    if (segments && !builder->has_failed)
        qsort(segments, type->segment_count, sizeof *segments, by_start);
    for (size_t i = 0; segments && !builder->has_failed && i < type->segment_count; i++) {
        size += segments[i].end - segments[i].start;
        if (!kept || segments[i].start > segments[kept - 1].end)
            segments[kept++] = segments[i];
        else if (segments[i].end > segments[kept - 1].end)
            segments[kept - 1].end = segments[i].end;
    }
    bool agrees =
        kept && size == type->size && segments->start >= low && segments[kept - 1].end <= low + span;
    bool has_room = __atomic_load_n(&segments_in_all, __ATOMIC_RELAXED) + kept <= MOST_SEGMENTS_IN_ALL;
    type->segment_count = agrees && (has_room || kept == 1) ? kept : 0;
    __atomic_add_fetch(&segments_in_all, type->segment_count, __ATOMIC_RELAXED);
    if (!type->segment_count) {
        free(segments);
        type->segments = NULL;
    }
}

static void name_elements(struct mqt_datatype *type, mqt_word handle, bool is_named)
{
    char name[2 * sizeof(mqt_long_name)] = "";
    int length = 0;
    *type->fields = (struct mqt_elements){"?", type->size, 1};
    type->field_count = type->size > 0;
    if (is_named && mqt_abi.Type_get_name(handle, name, &length) == 0 && *name &&
        strlen(name) < sizeof type->fields->name && !strpbrk(name, " \t"))
        memcpy(type->fields->name, name, strlen(name) + 1);
}

static struct mqt_datatype *decode(mqt_word handle, int depth, int64_t *steps);

static bool add_parts(struct builder *builder, const struct recipe *recipe, int depth)
{
    struct mqt_datatype *type = builder->type, *part = NULL;
    for (int i = 0; i < recipe->part_count; i++) {
        if (!part || mqt_handle_at(recipe->parts, i) != mqt_handle_at(recipe->parts, i - 1)) {
            mqt_drop_datatype(part);
            part = decode(mqt_handle_at(recipe->parts, i), depth + 1, builder->steps);
        }
        if (!part)
            return false;
        if (recipe->combiner == MQT_STRUCT) {
            add_fields(type, part, recipe->numbers[1 + i]);
            add_block(builder, part, recipe->numbers[1 + recipe->part_count + i], recipe->numbers[1 + i]);
        } else {
            memcpy(type->fields, part->fields, sizeof type->fields);
            type->field_count = part->field_count;
            type->is_cut = part->is_cut;
            add_blocks(builder, part, recipe);
        }
    }
    mqt_drop_datatype(part);
    if (type->field_count == 1 && !type->is_cut)
        type->fields->count = 1;
    return true;
}

static struct mqt_datatype *decode(mqt_word handle, int depth, int64_t *steps)
{
    enum { STEPS_FOR_A_PART = 16 };
    int64_t counts[4] = {0}, bound = 0, low = 0, span = 0;
    *steps -= STEPS_FOR_A_PART;
    struct mqt_datatype *type = depth<MOST_DEPTH && * steps> - MOST_STEPS ? calloc(1, sizeof *type) : NULL;
    if (!type)
        return NULL;
    type->references = 1;
    struct builder builder = {.type = type, .steps = steps};
    struct recipe recipe = {.combiner = read_envelope(handle, counts)};
    bool is_read = mqt_abi.Type_size_x(handle, &type->size) == 0 && type->size >= 0 &&
                   mqt_abi.Type_get_extent_x(handle, &bound, &type->extent) == 0 &&
                   mqt_abi.Type_get_true_extent_x(handle, &low, &span) == 0;
    if (is_read && is_derived(recipe.combiner) && type->size) {
        is_read = read_contents(handle, counts, &recipe) && add_parts(&builder, &recipe, depth);
        release_recipe(&recipe);
    } else if (is_read) {
        name_elements(type, handle, recipe.combiner == MQT_NAMED);
        add_segment(&builder, low,
                    low + span); /* A pair with a gap, as MPI_SHORT_INT, then does not agree. */
    }
    finish_segments(&builder, low, span);
    if (is_read)
        return type;
    mqt_drop_datatype(type);
    return NULL;
}

struct mqt_datatype *mqt_read_datatype(mqt_word handle)
{
    int64_t steps = MOST_STEPS;
    return mqt_abi.can_check_data ? decode(handle, 0, &steps) : NULL;
}
