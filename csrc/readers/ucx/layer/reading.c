#include "reading.h"
#include "containers.h"

const char ucx_torn[] =
    "the rank stopped in the middle of an update, or its memory is corrupt, or its UCX is an "
    "unusual build; let it run and look again, or start the job under `mpiqueues track`";

void ucx_mark(struct ucx_reading *reading, int queue, const char *reason)
{
    if (!reading->worker->incomplete[queue])
        reading->worker->incomplete[queue] = reason;
}

bool ucx_add_operation(struct ucx_reading *reading, const struct ucx_operation *operation)
{
    struct ucx_worker *worker = reading->worker;
    struct ucx_operation *all = NULL;
    if (reading->ucx->operation_count < MQSX_MAX_OPERATIONS)
        all = mq_grow(worker->operations, worker->operation_count, &worker->operation_capacity, sizeof *all,
                      MQSX_MAX_OPERATIONS);
    if (!all) {
        ucx_mark(reading, operation->queue,
                 "there are more operations than the limit of 1,000,000, or than memory allows");
        return false;
    }
    worker->operations = all;
    all[worker->operation_count++] = *operation;
    reading->ucx->operation_count++;
    return true;
}

void ucx_note_waiting(struct ucx_reading *reading, uint64_t endpoint, struct ucx_lane *lane, uint64_t link)
{
    uint64_t request = link - (uint64_t)reading->request.send_link;
    lane->busy = true;
    if (ucx_word(reading, request, UCX_SEND_ENDPOINT) != endpoint)
        return; /* A transport also queues elements of its own. */
    lane->queued++;
    ucx_set_add(&reading->waiting, request);
}

bool ucx_note_waiting_queue(struct ucx_reading *reading, uint64_t endpoint, struct ucx_lane *lane,
                            uint64_t queue)
{
    struct ucx_walk walk = ucx_walk(reading->reader, queue);
    while (ucx_next_in_queue(&walk))
        ucx_note_waiting(reading, endpoint, lane, walk.link);
    return walk.whole;
}

bool ucx_note_waiting_group(struct ucx_reading *reading, uint64_t endpoint, struct ucx_lane *lane,
                            uint64_t group)
{
    uint64_t last = ucx_word(reading, group, 0);
    if (!last)
        return true;
    struct ucx_walk walk = ucx_walk(reading->reader, last);
    while (ucx_move(&walk, ucx_word(reading, walk.link, UCX_NEXT_IN_GROUP))) {
        ucx_note_waiting(reading, endpoint, lane, walk.link);
        if (walk.link == last)
            return true;
    }
    return false;
}
