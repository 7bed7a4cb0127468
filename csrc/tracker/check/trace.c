#include "trace.h"
#include "../calls.h"
#include "journal.h"

/* So that the replay takes a second or so, however long the job ran. */
enum { MOST_FOR_A_RANK = 10000, MOST_IN_ALL = 40000, LEAST_FOR_A_RANK = 64 };

static uint32_t started;
static bool has_ended;
static const struct mqt_thread *traced_thread;
static struct {
    uint64_t probed, site;
    int source, tag;
    uint32_t function;
} probe;

/* Only the beginning of a run is traced, since a gap would hide what ordered the calls around it. */
static bool goes_on(void)
{
    int64_t share = MOST_IN_ALL / (mqt_process->world_size > 0 ? mqt_process->world_size : 1);
    traced_thread = traced_thread ? traced_thread : mqt_self;
    has_ended |= started >= MOST_FOR_A_RANK || (started >= share && started >= LEAST_FOR_A_RANK) ||
                 (mqt_threaded && traced_thread != mqt_self) || !mqt_journal_has_room(MQT_TRACE);
    return !has_ended;
}

void mqt_trace_start(struct mqt_operation *operation, enum mqt_kind kind)
{
    const struct mqt_communicator *comm = mqt_pointer(operation->communicator);
    operation->event = goes_on() ? ++started : 0;
    if (!operation->event)
        return;
    mqt_journal_name(operation->function);
    if (kind == MQT_COLLECTIVE)
        MQT_LINE("+collective", comm->id, operation->function, operation->site, comm->collective_count + 1, 0,
                 0);
    else if (kind == MQT_SEND)
        MQT_LINE("+send", comm->id, operation->function, operation->site, operation->peer, operation->tag,
                 operation->mode);
    else if (probe.probed == comm->id + 1 && probe.source == operation->peer &&
             (probe.tag == MQT_ANY || probe.tag == operation->tag))
        MQT_LINE("+receive", comm->id, probe.function, probe.site, MQT_ANY, probe.tag, 0);
    else
        MQT_LINE("+receive", comm->id, operation->function, operation->site, operation->peer, operation->tag,
                 0);
    if (kind == MQT_RECEIVE)
        probe.probed = 0;
}

/* This is written even after the trace has ended. Without it, the later receives could not be paired. */
void mqt_trace_match(const struct mqt_operation *receive, int source, int tag)
{
    if (receive->event)
        MQT_LINE("+match", receive->event, source, tag);
}

void mqt_trace_wait(struct mqt_operation *operation, const struct mqt_call *call)
{
    bool has_choice = call->polling || call->function == MQT_Waitany || call->function == MQT_Waitsome;
    if (operation->event && goes_on())
        MQT_LINE("+wait", operation->event, !has_choice);
}

void mqt_trace_probe(const struct mqt_call *call, int source)
{
    if (!goes_on())
        return;
    mqt_journal_name(call->function);
    probe = (__typeof__(probe)){call->probed, call->site, source, call->tag, call->function};
}
