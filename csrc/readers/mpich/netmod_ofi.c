#include "netmod_ofi.h"
#include "datatypes.h"
#include "ofi_tcp.h"

#define IN_LIBFABRIC(what) "libfabric may hold " what " where they cannot be seen; " MPICH_TRACK

/* A receive keeps neither its source nor its tag. */
static bool read_receive(struct mpich *mpich, struct mpich_entry *entry)
{
    enum { BUFFER = 88, COUNT = 96, DATATYPE = 104, CONTEXT = 112, OLD_CONTEXT = 68, OLD_DATATYPE = 72 };
    uint64_t device = entry->object + (uint64_t)mpich->request.device;
    if (mpich->series <= MPICH_4_2) {
        entry->context = mpich_int(mpich, device, OLD_CONTEXT);
        return mpich_set_datatype(mpich, &entry->operation, (uint32_t)mpich_int(mpich, device, OLD_DATATYPE));
    }
    entry->context = (int32_t)mq_read_unsigned(mpich->reader, device + CONTEXT, mpich->comm.context_size);
    return mpich_set_data(mpich, &entry->operation, mpich_word(mpich, device, BUFFER),
                          mpich_word(mpich, device, COUNT), (uint32_t)mpich_int(mpich, device, DATATYPE));
}

/* A receive that the provider's queues do not show may have been matched. */
static void note_unfound(struct mpich_snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->request_count; i++) {
        const struct mpich_entry *entry = &snapshot->entries[i];
        if (!entry->is_in_netmod || entry->is_found)
            continue;
        struct mpich_entry *twin = entry->twin ? mpich_entry_of(snapshot, entry->twin) : NULL;
        if (twin && twin->operation.state == MQ_STATE_PENDING)
            twin->operation.state = MQ_UNKNOWN;
        if (!entry->twin && entry->queue == MQS_RECEIVES && !entry->is_hidden)
            snapshot->has_bare_receives = true;
    }
}

void mpich_read_ofi(struct mpich *mpich, struct mpich_snapshot *snapshot)
{
    mpich_mark(snapshot, MQS_UNEXPECTED, IN_LIBFABRIC("messages from other nodes"));
    for (size_t i = 0; i < snapshot->request_count; i++) {
        struct mpich_entry *entry = &snapshot->entries[i];
        if (!entry->is_in_netmod)
            continue;
        entry->order = INT64_MAX;
        if (entry->twin)
            continue;
        if (entry->queue == MQS_SENDS) {
            entry->is_hidden = !entry->comm;
            if (!entry->comm)
                mpich_mark(snapshot, MQS_SENDS, IN_LIBFABRIC("sends to other nodes"));
        } else if (!entry->comm || !read_receive(mpich, entry)) {
            entry->is_hidden = true;
            mpich_mark(snapshot, MQS_RECEIVES, IN_LIBFABRIC("receives from other nodes"));
        }
    }
    mpich_read_ofi_tcp(mpich, snapshot);
    mpich_merge_receives(snapshot);
    note_unfound(snapshot);
}
