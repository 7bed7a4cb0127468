#include "records.h"
#include <stddef.h>
#include <string.h>

enum { MOST_FIELDS = 1024, LARGEST_RECORD = 1 << 14, LARGEST_POOL_CHUNK = 1 << 20, MOST_CHUNKS = 1 << 18 };

struct member {
    const char *name;
    uint32_t offset, size; /* In our copy. */
    bool optional;
};

/* clang-format off */
#define MEMBER(record, type, name) {#record "." #name, offsetof(struct record, name), sizeof(type), false},
#define OPTIONAL(record, type, name) {#record "." #name, offsetof(struct record, name), sizeof(type), true},
#define SHAPE(record, LIST) {#record, sizeof(struct record), {LIST(MEMBER, OPTIONAL, record)}},
static const struct shape {
    const char *name;
    size_t size;
    struct member members[MOST_MEMBERS + 1];
} shapes[RECORD_COUNT] = {MQT_RECORDS(SHAPE)};

#define CHOICE(record, LIST) struct record record;
union any { MQT_RECORDS(CHOICE) };
/* clang-format on */

#define ROOT(name)                                                                                           \
    mq_read_unsigned(reader, root + offsetof(struct mqt_root, name), sizeof((struct mqt_root){0}.name))

static void learn_field(struct tracker *tracker, const struct mqt_field *field)
{
    for (int record = 0; record < RECORD_COUNT; record++) {
        const struct shape *shape = &shapes[record];
        if (strcmp(field->name, shape->name) == 0)
            tracker->layouts[record].size = field->size;
        for (int i = 0; shape->members[i].name; i++)
            if (shape->members[i].size == field->size && strcmp(field->name, shape->members[i].name) == 0)
                tracker->layouts[record].offsets[i] = field->offset;
    }
}

/* Such a member reads as 0. */
static bool is_left_out(const struct member *member, uint32_t offset)
{
    return offset == UINT32_MAX && member->optional;
}

static bool read_layouts(struct tracker *tracker, uint64_t fields, uint64_t count)
{
    struct mq_reader *reader = tracker->reader;
    memset(tracker->layouts, 0xff, sizeof tracker->layouts);
    for (int record = 0; record < RECORD_COUNT; record++)
        tracker->layouts[record].size = 0; /* It stays so for a record that an earlier tracker lacks. */
    for (uint64_t i = 0; i < count && i < MOST_FIELDS; i++) {
        struct mqt_field field;
        uint64_t address = fields + i * sizeof field;
        mq_read_text(reader, address, field.name, sizeof field.name);
        field.offset = (uint32_t)mq_read_int(reader, address + offsetof(struct mqt_field, offset));
        field.size = (uint32_t)mq_read_int(reader, address + offsetof(struct mqt_field, size));
        learn_field(tracker, &field);
    }
    for (int record = 0; record < RECORD_COUNT; record++)
        for (int i = 0; shapes[record].members[i].name; i++) {
            const struct member *member = &shapes[record].members[i];
            uint32_t size = tracker->layouts[record].size, offset = tracker->layouts[record].offsets[i];
            if (size > LARGEST_RECORD ||
                ((uint64_t)offset + member->size > size && !is_left_out(member, offset)))
                return false;
        }
    return true;
}

int tracker_read_root(struct tracker *tracker, uint64_t root)
{
    static const char corrupt[] = "the tracker's state cannot be read: the memory is missing or corrupt";
    struct mq_reader *reader = tracker->reader;
    char magic[sizeof MQT_MAGIC];
    uint64_t faults = reader->faults, version = ROOT(version), process = ROOT(process);
    if (!mq_read(reader, root, sizeof magic, magic) || memcmp(magic, MQT_MAGIC, sizeof magic) != 0)
        return mq_refuse(tracker->provider, MQSX_LAYOUT, corrupt);
    if (version != MQT_VERSION)
        return mq_refuse(tracker->provider, MQSX_UNSUPPORTED,
                         "the tracker's state has version %u and this mpiqueues reads version %d; use the "
                         "mpiqueues that started the job",
                         (unsigned)version, MQT_VERSION);
    if (ROOT(failed))
        return mq_refuse(tracker->provider, MQSX_NO_MEMORY,
                         "the tracker could get no memory; raise the rank's limits");
    tracker->chunks = ROOT(chunks);
    tracker->blurred = ROOT(blurred);
    tracker->started = process;
    bool sound = !process || (read_layouts(tracker, ROOT(fields), ROOT(field_count)) &&
                              LOAD(tracker, process, process, 0, &tracker->process));
    if (!sound || reader->faults != faults || tracker->process.phase > MQT_FINALIZED ||
        tracker->process.world_size >= MQSX_MAX_RANKS || tracker->process.name_count > MOST_NAMES ||
        tracker->process.recent_length > LONGEST_RING || tracker->process.history_length > LONGEST_RING)
        return mq_refuse(tracker->provider, MQSX_LAYOUT, corrupt);
    tracker->readable = true;
    return MQS_OK;
}

bool tracker_load(const struct tracker *tracker, enum record record, uint64_t address, uint64_t index,
                  void *copy)
{
    struct mq_reader *reader = tracker->reader;
    char bytes[LARGEST_RECORD];
    uint32_t size = tracker->layouts[record].size;
    memset(copy, 0, shapes[record].size);
    if (!address || !mq_read(reader, address + index * size, size, bytes))
        return false;
    const uint32_t *offset = tracker->layouts[record].offsets;
    for (const struct member *member = shapes[record].members; member->name; member++, offset++) {
        char *place = (char *)copy + member->offset;
        if (is_left_out(member, *offset))
            continue;
        if (member->size > sizeof(uint64_t))
            memcpy(place, bytes + *offset, member->size - 1);
        else if (!reader->swapped && member->size == sizeof(uint64_t))
            memcpy(place, bytes + *offset, sizeof(uint64_t));
        else if (!reader->swapped && member->size == sizeof(uint32_t))
            memcpy(place, bytes + *offset, sizeof(uint32_t));
        else
            reader->process_callbacks->target_to_host(reader->process, bytes + *offset, place,
                                                      (int)member->size);
    }
    return true;
}

bool tracker_scan(const struct tracker *tracker, enum mqt_pool pool, tracker_visitor *visit, void *context)
{
    static const enum record records[MQT_POOLS] = {[MQT_THREADS] = RECORD_thread,
                                                   [MQT_COMMUNICATORS] = RECORD_communicator,
                                                   [MQT_OPERATIONS] = RECORD_operation,
                                                   [MQT_HANDLES] = RECORD_handle};
    enum record record = records[pool];
    uint32_t size = tracker->layouts[record].size, number = 0;
    struct chunk chunk;
    /* The numbers count down to 1, so a list that loops or is cut short shows. */
    for (uint64_t address = tracker->chunks; number != 1; address = chunk.next) {
        if (!LOAD(tracker, chunk, address, 0, &chunk) || !chunk.number || chunk.number > MOST_CHUNKS ||
            (number && chunk.number != number - 1) || chunk.pool >= MQT_POOLS || chunk.used > chunk.size ||
            (chunk.pool == pool && chunk.used > LARGEST_POOL_CHUNK))
            return false;
        number = chunk.number;
        for (uint64_t offset = MQT_CHUNK_HEADER; chunk.pool == pool && offset + size <= chunk.used;
             offset += size) {
            static const char zeros[sizeof(uint64_t)];
            union any copy;
            if (!tracker_load(tracker, record, address + offset, 0, &copy))
                return false;
            /* A thread that has ended still has its share of the progress. */
            bool used = pool == MQT_THREADS || memcmp(&copy, zeros, shapes[record].members[0].size) != 0;
            if (used && !visit(context, address + offset, &copy))
                return false;
        }
    }
    return true;
}

bool tracker_name(const struct tracker *tracker, uint32_t number, mqt_name name)
{
    return number && number < tracker->process.name_count &&
           *mq_read_text(tracker->reader, tracker->process.names + number * sizeof(mqt_name), name,
                         sizeof(mqt_name));
}
