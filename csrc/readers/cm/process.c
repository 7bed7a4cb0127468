/* The reader of Open MPI's queues when it runs over libfabric: its entry points. */
#include "cm.h"
#include <stdio.h>
#include <stdlib.h>

const char provider_version[] = "mpiqueues: Open MPI 4.1 and 5.0 over libfabric";

int provider_open(struct mq_provider *provider)
{
    struct cm *cm = provider->state = calloc(1, sizeof *cm);
    if (!cm)
        return mq_refuse(provider, MQSX_NO_MEMORY, "out of memory");
    /* Open MPI's own reader says what is wrong with a process that is not running, or not as expected. */
    if (!ompi_runs_on(&cm->ompi, provider, "cm"))
        return mq_refuse(provider, MQSX_ABSENT, "this process does not use Open MPI's cm PML");
    const char *refusal = cm_read_settings(cm);
    return refusal ? mq_refuse(provider, MQSX_LAYOUT, "%s; " CM_TRACK ", or with `--mca pml ob1`", refusal)
                   : MQS_OK;
}

static void forget(struct cm *cm)
{
    ompi_close_contexts(&cm->contexts);
    ofi_release(&cm->ofi);
    free(cm->peers);
    free(cm->requests);
    cm->peers = NULL;
    cm->requests = NULL;
    cm->peer_count = cm->peer_capacity = cm->request_count = cm->request_capacity = 0;
    memset((void *)cm->incomplete, 0, sizeof cm->incomplete);
}

static void read_libfabric(struct cm *cm)
{
    struct ofi *ofi = &cm->ofi;
    uint64_t highest = cm->peer_count ? cm->peers[cm->peer_count - 1].address : 0;
    ofi_read(ofi, cm->ompi.reader, cm->settings.endpoint,
             highest < OFI_MAX_ADDRESSES ? highest + 1 : highest);
    for (size_t i = 0; i < ofi->connection_count; i++) {
        const struct cm_peer *peer = cm_peer_at(cm, ofi->connections[i].address);
        if (peer)
            ofi->connections[i].world_rank = peer->world_rank;
    }
    for (int queue = 0; queue < MQS_QUEUES; queue++)
        cm_mark(cm, queue, ofi->incomplete[queue]);
    if (ofi->incomplete[MQS_RECEIVES]) /* A synchronous send may show only as the receive for its answer. */
        cm_mark(cm, MQS_SENDS, ofi->incomplete[MQS_RECEIVES]);
    if (!ofi->has_sends)
        cm_mark(cm, MQS_SENDS,
                "only libfabric has a blocking send, and this provider's sends are not read; " CM_TRACK);
    if (!ofi->has_receives)
        cm_mark(cm, MQS_UNEXPECTED,
                "only libfabric has them, and this provider's queues are not read; " CM_TRACK);
}

void provider_read(struct mq_provider *provider)
{
    struct cm *cm = provider->state;
    forget(cm);
    if (ompi_open_contexts(&cm->ompi, &cm->contexts) || !cm_find_peers(cm) ||
        !mq_add_communicator(provider, provider->facts.count)) {
        provider->incomplete =
            "Open MPI's communicators cannot be read: the memory is corrupt, or has run out";
        return;
    }
    read_libfabric(cm);
    cm_read_requests(cm);
    cm_list_operations(cm);
    for (int queue = 0; queue < MQS_QUEUES; queue++)
        if (cm->incomplete[queue])
            mq_mark_all(provider, queue, cm->incomplete[queue]);
    /* This is the reason only if there is no other, since mpiqueues/readers/cm.py may take it away. */
    for (size_t i = 0; i < provider->communicator_count; i++)
        if (!provider->communicators[i].incomplete[MQS_SENDS])
            provider->communicators[i].incomplete[MQS_SENDS] = cm->ofi.untaken_sends;
}

static void put_note(const struct cm *cm, struct mq_facts *facts)
{
    char note[400];
    (void)snprintf(
        note, sizeof note,
        "The queues of libfabric's %s provider are not read, so these are Open MPI's own requests. They "
        "are in no order, a pending one may have been matched, and a receive's tag is unknown if it is 0 "
        "or MPI_ANY_TAG.",
        cm->settings.provider);
    mq_put_list(facts, MQ_FIELD(process, notes));
    mq_put_item_text(facts, note);
    mq_put_end(facts);
}

bool provider_answer(struct mq_provider *provider, const mqsx_question *question)
{
    const struct cm *cm = provider->state;
    if (strcmp(question->subject, "process") != 0)
        return false;
    if (!cm || !cm->contexts.listed)
        return true;
    ofi_put_process(&cm->ofi, cm->ompi.state != OMPI_RUNNING, &provider->facts);
    if (!cm->ofi.has_receives)
        put_note(cm, &provider->facts);
    return true;
}

void provider_close(struct mq_provider *provider)
{
    if (provider->state)
        forget(provider->state);
    free(provider->state);
}
