/* The buffers that active operations have on loan from the program, and their misuse. Use it under the lock.
 */
#ifndef MPIQUEUES_TRACKER_CHECK_BUFFERS_H
#define MPIQUEUES_TRACKER_CHECK_BUFFERS_H

#include "../state.h"
#include "footprints.h"

/* An operation's use of one buffer. */
struct mqt_borrower {
    uint32_t function;
    uint64_t site;
    bool writes;
    bool outlasts_call; /* The program runs while it is active, and so could change the data. */
    uint64_t family;    /* Buffers with the same number, other than 0, are not compared with each other. */
    bool writes_once;   /* So a byte that changes twice was written by the program. */
};

/* Notes in the journal if the buffer is on loan already, and either borrower writes. Then it adds a loan to
 * `list`, unless that is null. */
void mqt_lend(struct mqt_loan **list, const struct mqt_borrower *borrower, mqt_word buffer, int64_t count,
              struct mqt_datatype *type);
/* Ends all the loans in a list. If `call` is given, the program must not have changed their data. */
void mqt_end_loans(struct mqt_loan **list, const struct mqt_call *call);

/* The call that made this family of loans has returned. */
void mqt_sample_loans(struct mqt_loan *list, uint64_t family);
/* The newest loans of a list, of this family, also end with a request that the tracker does not follow. */
void mqt_tie_loans(struct mqt_loan *list, uint64_t family, mqt_word request);
void mqt_end_tied_loans(mqt_word request, const struct mqt_call *call);

#endif
