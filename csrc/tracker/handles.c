#include "handles.h"
#include "check/check.h"
#include "check/datatypes.h"
#include "communicators.h"
#include "groups.h"
#include "memory.h"
#include <string.h>

struct mqt_table mqt_handles;

static struct mqt_handle *spare;
static uint64_t serial;

/* Asking about a bad handle would raise its error on another communicator, where it may be fatal.
 * These are the checks that the MPIs make themselves. */
static bool is_plausible(enum mqt_handle_kind kind, mqt_word handle)
{
    mqt_word null = kind == MQT_DATATYPE ? mqt_abi.null_datatype : mqt_abi.null_group;
    if (mqt_abi.integer_handles) /* Two bits for the storage, 0 if invalid, and four for the kind. */
        return handle >> 30 && (handle & 0x3c000000) == null;
    return handle && handle != null;
}

static void forget(mqt_word handle)
{
    struct mqt_handle *record = mqt_get(&mqt_handles, handle);
    if (!record)
        return;
    mqt_remove(&mqt_handles, handle, record);
    mqt_generation++;
    MQT_PUBLISH(record->kind, 0);
    mqt_drop_group(mqt_pointer(record->group));
    mqt_drop_datatype(record->contents);
    record->spare = spare;
    spare = record;
}

/* Takes over the references to the group and the contents. */
static const struct mqt_handle *remember(enum mqt_handle_kind kind, const struct mqt_handle *facts)
{
    forget(facts->handle);
    struct mqt_handle *record = spare ? spare : mqt_extend(MQT_HANDLES, sizeof *record);
    if (!record || !mqt_put(&mqt_handles, facts->handle, record))
        return NULL;
    spare = record->spare;
    *record = *facts;
    record->serial = ++serial;
    MQT_PUBLISH(record->kind, kind);
    return record;
}

static bool ask(enum mqt_handle_kind kind, struct mqt_handle *facts)
{
    char name[2 * sizeof(mqt_long_name)] = "";
    int length = 0;
    if (kind == MQT_GROUP) {
        facts->group = mqt_address(mqt_read_group(facts->handle));
        return facts->group;
    }
    if (mqt_abi.Type_size_x(facts->handle, &facts->size) != 0)
        return false;
    if (mqt_abi.Type_get_name(facts->handle, name, &length) == 0)
        memcpy(facts->name, name, sizeof facts->name - 1);
    if (mqt_checking)
        facts->contents = mqt_read_datatype(facts->handle);
    return true;
}

const struct mqt_handle *mqt_learn(enum mqt_handle_kind kind, mqt_word handle)
{
    struct mqt_handle facts = {.handle = handle};
    if (!is_plausible(kind, handle))
        return NULL;
    mqt_unlock();
    bool known = ask(kind, &facts);
    mqt_lock();
    return known ? remember(kind, &facts) : NULL;
}

void mqt_forget_handle(mqt_word argument)
{
    mqt_lock();
    forget(mqt_handle(argument));
    mqt_unlock();
}

void mqt_forget_handle_at(mqt_word pointer)
{
    if (pointer)
        mqt_forget_handle(mqt_handle_at(pointer, 0));
}

void mqt_note_group(int result, mqt_word comm, mqt_word pointer)
{
    mqt_lock();
    const struct mqt_communicator *known = result == 0 ? mqt_find(MQT_COMM, comm) : NULL;
    if (known) {
        mqt_hold_group(mqt_pointer(known->group));
        remember(MQT_GROUP, &(struct mqt_handle){.handle = mqt_handle_at(pointer, 0), .group = known->group});
    }
    mqt_unlock();
}
