/* How operations end: with their call, or through a request. Each function takes the lock.
 *
 * Requests are looked up before a Wait or Test enters the MPI. Afterwards their handles are gone, and may
 * already belong to another thread. */
#ifndef MPIQUEUES_TRACKER_REQUESTS_H
#define MPIQUEUES_TRACKER_REQUESTS_H

#include "operations.h"

/* After a blocking call. `status` is read only if a receive needs it. */
void mqt_finish(struct mqt_call *call, int result, mqt_word status);
/* After a call that has put a new request at `request`. */
void mqt_issue(struct mqt_call *call, int result, enum mqt_form form, mqt_word request);
/* For a call that will never return. */
void mqt_abandon(struct mqt_call *call);

void mqt_start_requests(struct mqt_call *call, int count, mqt_word requests);
void mqt_started_requests(struct mqt_call *call, int result);
void mqt_cancel(mqt_word request);
void mqt_free_request(struct mqt_call *call, mqt_word request);
void mqt_freed_request(struct mqt_call *call, int result);

/* Before a Wait or Test that fills in `status_count` statuses. Returns the statuses to pass on. */
mqt_word mqt_wait(struct mqt_call *call, bool polling, int count, mqt_word requests, int status_count,
                  mqt_word statuses);
/* After it. `flag` is 0 for a Wait; it and the others are the call's own pointers. */
void mqt_waited_all(struct mqt_call *call, int result, mqt_word requests, mqt_word flag, mqt_word statuses);
void mqt_waited_any(struct mqt_call *call, int result, mqt_word requests, mqt_word flag, mqt_word index,
                    mqt_word status);
void mqt_waited_some(struct mqt_call *call, int result, mqt_word requests, mqt_word count, mqt_word indices,
                     mqt_word statuses);

/* Around MPI_Request_get_status, which leaves the request in being. */
mqt_word mqt_peek(struct mqt_call *call, mqt_word request, mqt_word status);
void mqt_peeked(struct mqt_call *call, int result, mqt_word flag, mqt_word status);

#endif
