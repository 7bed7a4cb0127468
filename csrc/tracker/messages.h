/* Sends, receives and probes, up to the point where they enter the MPI. Each takes the lock.
 * What they start is left in `call->operation`, for `mqt_finish` or `mqt_issue`. */
#ifndef MPIQUEUES_TRACKER_MESSAGES_H
#define MPIQUEUES_TRACKER_MESSAGES_H

#include "abi.h"
#include "operations.h"

/* The arguments that describe one message, in MPI's order. */
struct mqt_message {
    mqt_word buffer;
    int64_t count;
    mqt_word type;
    int peer, tag;
    mqt_word comm;
};

void mqt_send(struct mqt_call *call, enum mqt_form form, enum mqt_mode mode,
              const struct mqt_message *message);
void mqt_receive(struct mqt_call *call, enum mqt_form form, const struct mqt_message *message);
void mqt_exchange(struct mqt_call *call, enum mqt_form form, const struct mqt_message *out,
                  const struct mqt_message *in);

void mqt_probe(struct mqt_call *call, bool polling, int source, int tag, mqt_word comm);
/* `flag` is 0 for a blocking probe, and `message` for one that leaves the message where it is. */
void mqt_probed(struct mqt_call *call, int result, mqt_word comm, mqt_word flag, mqt_word message,
                mqt_word status);
void mqt_receive_matched(struct mqt_call *call, enum mqt_form form, mqt_word buffer, int64_t count,
                         mqt_word type, mqt_word message);

/* The status to pass on: the call's own if the program ignores it. */
static inline mqt_word mqt_real_status(struct mqt_call *call, mqt_word status)
{
    return status == mqt_abi.status_ignore ? (mqt_word)call->status : status;
}

/* The same, but only if the call's receive has a wildcard. */
static inline mqt_word mqt_receive_status(struct mqt_call *call, mqt_word status)
{
    return call->operation && mqt_needs_status(call->operation) ? mqt_real_status(call, status) : status;
}

#endif
