#include "reading.h"
#include <stdlib.h>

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

static void read_worker(struct ucx_reading *reading)
{
    struct ucx *ucx = reading->ucx;
    reading->worker->refusal = ucx_find_layout(reading);
    if (reading->worker->refusal) {
        ucx->transit_is_known = false;
        return;
    }
    ucx->transit_is_known &= ucx_read_interfaces(reading);
    ucx->transit_is_known &= ucx_read_endpoints(reading);
    ucx_read_posted(reading);
    ucx_read_pool(reading);
    ucx_read_stacks(reading);
    ucx_read_unexpected(reading);
    free(reading->posted.items);
    free(reading->waiting.items);
}

struct ucx *ucx_read(struct mq_reader *reader)
{
    struct ucx *ucx = calloc(1, sizeof *ucx);
    if (!ucx)
        return NULL;
    uint64_t directory = mq_symbol(reader, "ucs_vfs_obj_context");
    int release = ucx_find_release(reader);
    if (!mq_symbol(reader, "ucp_worker_create"))
        ucx->refusal = "the symbols of UCX's libucp are not loaded";
    else if (!release || !directory)
        ucx->refusal = "this UCX is older than 1.12, the first whose queues mpiqueues can read";
    else if (reader->word != 8)
        ucx->refusal = "mpiqueues can read only 64-bit builds of UCX";
    if (ucx->refusal)
        return ucx;
    ucx->transit_is_known = ucx_list_workers(reader, directory, ucx);
    if (!ucx->worker_count)
        ucx->refusal = "UCX lists no worker: it has been shut down, or its memory is missing or corrupt";
    for (size_t i = 0; i < ucx->worker_count; i++)
        read_worker(&(struct ucx_reading){
            .reader = reader, .ucx = ucx, .worker = &ucx->workers[i], .release = release});
    ucx->transit_is_known &= !ucx->refusal && !mq_exhausted(reader);
    return ucx;
}

void ucx_release(struct ucx *ucx)
{
    if (!ucx)
        return;
    for (size_t i = 0; i < ucx->worker_count; i++) {
        free(ucx->workers[i].operations);
        free(ucx->workers[i].endpoints);
        free(ucx->workers[i].interfaces);
    }
    free(ucx->sockets);
    free(ucx);
}

struct ucx_worker *ucx_find_worker(struct ucx *ucx, uint64_t address)
{
    for (size_t i = 0; i < ucx->worker_count; i++)
        if (ucx->workers[i].address == address)
            return &ucx->workers[i];
    return NULL;
}
