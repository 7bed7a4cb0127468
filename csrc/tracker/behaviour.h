/* What the table of calls, which the diagnosis reads too, says of the functions that the tracker wraps. */
#ifndef MPIQUEUES_TRACKER_BEHAVIOUR_H
#define MPIQUEUES_TRACKER_BEHAVIOUR_H

#include "functions.h"

/* clang-format off */
enum mqt_call_kind {
    MQT_IS_LOCAL, MQT_IS_RECEIVE, MQT_IS_PROBE, MQT_IS_SEND, MQT_IS_EXCHANGE, MQT_IS_BUFFER, MQT_IS_ALL,
    MQT_IS_ANY, MQT_IS_POLL, MQT_IS_COLLECTIVE, MQT_IS_NEIGHBOURS, MQT_IS_SETUP, MQT_IS_BRIDGE,
    MQT_IS_LAUNCHER, MQT_IS_WINDOW, MQT_IS_FILE, MQT_IS_INIT, MQT_IS_FINALIZE,
};

/* Constants, so that they fold into a wrapper's code. */
enum {
#define MPI_LOCAL(pattern)
#define MPI_CALL(name, kind, traits) MQT_POLLS_##name = MQT_IS_##kind == MQT_IS_POLL,
#include "../../mpiqueues/model/calls.def"
#undef MPI_CALL
};
/* clang-format on */

/* Whether it runs the callbacks of attributes. */
bool mqt_runs_callbacks(enum mqt_function function);
bool mqt_is_file_call(enum mqt_function function);
/* Whether it is a form of a collective whose ranks may pass different sizes. */
bool mqt_is_uneven(enum mqt_function function);

#endif
