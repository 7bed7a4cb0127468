#include "ucx.h"
#include "directory.h"
#include "endpoints.h"
#include "layout.h"
#include "matching.h"
#include "unqueued.h"
#include <stdlib.h>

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
