/* Stand between the kernel and the program for the signals that mean a fault.
 *
 * The program's own handlers run as they would have, and it is shown its own settings. A rank is held only
 * when a signal is sure to end it. */
#ifndef MPIQUEUES_TRACKER_SIGNALS_H
#define MPIQUEUES_TRACKER_SIGNALS_H

#include "root.h"
#include <signal.h>

/* Takes over whatever is set now. It is called again once the MPI has started, which may set more. */
void mqt_guard_signals(void);
/* Whether `sigaction` on this signal must go through `mqt_sigaction`. */
bool mqt_guards(int number);
int mqt_sigaction(int number, const struct sigaction *action, struct sigaction *earlier);
/* The definition behind the tracker's. */
int mqt_next_sigaction(int number, const struct sigaction *action, struct sigaction *earlier);
/* Gives this thread a stack on which a handler can run after its own has overflowed. */
void mqt_add_signal_stack(void);
/* In a notice: the last signal that went to a handler of the program's, which may be why it now gives up. */
void mqt_tell_handled_signal(void);

#endif
