/* The tracker's records, copied out of the target by the layout that the target itself describes. */
#ifndef MPIQUEUES_TRACKER_RECORDS_H
#define MPIQUEUES_TRACKER_RECORDS_H

#include "../../tracker/layout.h"
#include "provider.h"

enum { MOST_MEMBERS = 32, MOST_NAMES = 4096, LONGEST_RING = 1024 };

/* clang-format off */
#define STRUCTURE(record, LIST) struct record { MQT_MEMBERS(LIST) };
MQT_RECORDS(STRUCTURE)
#undef STRUCTURE
#define NUMBER(record, LIST) RECORD_##record,
enum record { MQT_RECORDS(NUMBER) RECORD_COUNT };
#undef NUMBER
/* clang-format on */

struct tracker {
    struct mq_provider *provider;
    struct mq_reader *reader;
    struct mq_facts *facts;
    struct {
        uint32_t size, offsets[MOST_MEMBERS];
    } layouts[RECORD_COUNT];
    uint64_t chunks;
    bool blurred;
    bool started, readable; /* Whether there is a process record, and whether `process` holds it. */
    struct process process;
    struct snapshot *snapshot; /* Read when first needed. */
};

/* Reads the root and the layouts. Returns MQS_OK, or what `mq_refuse` returned. */
int tracker_read_root(struct tracker *tracker, uint64_t root);

/* Item `index` of an array. Texts come out terminated. False, and zeros, if it cannot be read. */
bool tracker_load(const struct tracker *tracker, enum record record, uint64_t address, uint64_t index,
                  void *copy);
#define LOAD(tracker, record, address, index, copy)                                                          \
    tracker_load(tracker, RECORD_##record, address, index, (struct record *){copy})

/* Visits the records of a pool that are in use, until `visit` returns false. Returns whether it saw all. */
typedef bool tracker_visitor(void *context, uint64_t address, const void *copy);
bool tracker_scan(const struct tracker *tracker, enum mqt_pool pool, tracker_visitor *visit, void *context);

/* Of a function or a reduction. False for none. */
bool tracker_name(const struct tracker *tracker, uint32_t number, mqt_name name);

#endif
