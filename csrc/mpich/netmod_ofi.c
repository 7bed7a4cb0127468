#include "netmod_ofi.h"
#include "datatypes.h"

#define IN_LIBFABRIC(what) "libfabric holds " what " where no debugger can see them; " MPICH_TRACK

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

void mpich_read_ofi(struct mpich *mpich, struct mpich_snapshot *snapshot)
{
    mpich_mark(snapshot, MQS_UNEXPECTED, IN_LIBFABRIC("the messages from other nodes"));
    for (size_t i = 0; i < snapshot->request_count; i++) {
        struct mpich_entry *entry = &snapshot->entries[i];
        if (!entry->is_in_netmod)
            continue;
        entry->order = INT64_MAX;
        if (entry->twin) { /* libfabric may have matched it. */
            struct mpich_entry *twin = mpich_entry_of(snapshot, entry->twin);
            if (twin && twin->operation.state == MQ_STATE_PENDING)
                twin->operation.state = MQ_UNKNOWN;
        } else if (entry->queue == MQS_SENDS) {
            entry->is_hidden = !entry->comm;
            if (!entry->comm)
                mpich_mark(snapshot, MQS_SENDS, IN_LIBFABRIC("the sends to other nodes"));
        } else if (!entry->comm || !read_receive(mpich, entry)) {
            entry->is_hidden = true;
            mpich_mark(snapshot, MQS_RECEIVES, IN_LIBFABRIC("the receives from other nodes"));
        } else {
            snapshot->has_bare_receives = true;
        }
    }
}
