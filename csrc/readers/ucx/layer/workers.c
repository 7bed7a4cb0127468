#include "workers.h"

struct ucx_worker *ucx_find_worker(struct ucx *ucx, uint64_t address)
{
    for (size_t i = 0; i < ucx->worker_count; i++)
        if (ucx->workers[i].address == address)
            return &ucx->workers[i];
    return NULL;
}

struct ucx_endpoint *ucx_find_endpoint(const struct ucx_worker *worker, uint64_t address)
{
    size_t low = 0, high = worker->endpoint_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (worker->endpoints[middle].address == address)
            return &worker->endpoints[middle];
        if (worker->endpoints[middle].address < address)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}
