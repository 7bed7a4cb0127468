/* The type signatures of a channel's messages, in the order in which MPI matches them. The two ends are
 * compared when the job has ended. Use it under the lock. */
#ifndef MPIQUEUES_TRACKER_CHECK_STREAMS_H
#define MPIQUEUES_TRACKER_CHECK_STREAMS_H

#include "../state.h"
#include "datatypes.h"

/* In place of a tag. A communicator's regular collectives are one channel, whose peer is MQT_ANY. */
enum { MQT_REGULAR_COLLECTIVES = -1, MQT_VECTOR_COLLECTIVES = -2 };
enum mqt_side { MQT_OUT, MQT_IN };

/* One peer and tag of a communicator. */
struct mqt_channel {
    int peer, tag;
    int64_t sent, received;
    uint64_t site; /* Of the last send. */
    struct mqt_stream *streams[2];
};

/* Null if there are too many. */
struct mqt_channel *mqt_channel_of(struct mqt_communicator *comm, int peer, int tag);
void mqt_release_channels(struct mqt_communicator *comm);

/* The journal's number for a call's use of a datatype. 0 stands for one that matches anything. */
uint32_t mqt_use_of(uint32_t function, uint64_t site, int64_t count, struct mqt_datatype *type);
/* `operation` is the send or the receive, and null for a collective. Receives may come in any order. */
void mqt_append_use(struct mqt_communicator *comm, int peer, int tag, enum mqt_side side, uint32_t use,
                    const struct mqt_operation *operation);
/* Both ends of a one-sided call. */
void mqt_journal_pair(uint32_t sender, uint32_t receiver);
/* What the streams of its channels hold now. This may be done again later. */
void mqt_journal_streams(const struct mqt_communicator *comm);

/* Some were left out of the journal for want of room. */
MQT_SHARED bool mqt_lost_types;

#endif
