/* List the workers from the tree that libucs keeps for its virtual file system, mounted or not. */
#include "directory.h"
#include "containers.h"
#include <stdio.h>
#include <string.h>

enum { ROOT = 8, NODE_OBJECT = 16, NODE_PARENT = 24, NODE_CHILDREN = 32, NODE_LINK = 48, NODE_PATH = 128 };

/* The last part of a node's path. */
static void read_name(struct mq_reader *reader, uint64_t node, char name[UCX_NAME_SIZE])
{
    char path[160];
    const char *slash = strrchr(mq_read_text(reader, node + NODE_PATH, path, sizeof path), '/');
    (void)snprintf(name, UCX_NAME_SIZE, "%.*s", UCX_NAME_SIZE - 1, slash ? slash + 1 : "");
}

/* Returns 0 if there is none, and clears `whole` if that is not certain. */
static uint64_t child_named(struct mq_reader *reader, uint64_t node, const char *wanted, bool *whole)
{
    struct ucx_walk children = ucx_walk(reader, node + NODE_CHILDREN);
    while (ucx_next_in_list(&children)) {
        char name[UCX_NAME_SIZE];
        uint64_t child = children.link - NODE_LINK;
        read_name(reader, child, name);
        if (mq_read_word(reader, child + NODE_PARENT) != node || !*name)
            break;
        if (strcmp(name, wanted) == 0)
            return child;
    }
    *whole &= children.whole;
    return 0;
}

static bool list_context(struct mq_reader *reader, uint64_t context, struct ucx *ucx)
{
    bool whole = true;
    uint64_t folder = child_named(reader, context, "worker", &whole);
    if (!folder)
        return whole;
    struct ucx_walk workers = ucx_walk(reader, folder + NODE_CHILDREN);
    while (ucx_next_in_list(&workers) && ucx->worker_count < UCX_MAX_WORKERS) {
        struct ucx_worker *worker = &ucx->workers[ucx->worker_count++];
        worker->address = mq_read_word(reader, workers.link - NODE_LINK + NODE_OBJECT);
        worker->context = mq_read_word(reader, context + NODE_OBJECT);
        read_name(reader, context, worker->context_name);
    }
    return workers.whole;
}

/* A worker's path is /ucp/context/NAME/worker/NAME. */
bool ucx_list_workers(struct mq_reader *reader, uint64_t directory, struct ucx *ucx)
{
    bool whole = true;
    uint64_t ucp = child_named(reader, directory + ROOT, "ucp", &whole);
    uint64_t folder = ucp ? child_named(reader, ucp, "context", &whole) : 0;
    if (!folder)
        return whole;
    struct ucx_walk contexts = ucx_walk(reader, folder + NODE_CHILDREN);
    while (ucx_next_in_list(&contexts))
        whole &= list_context(reader, contexts.link - NODE_LINK, ucx);
    return whole && contexts.whole;
}
