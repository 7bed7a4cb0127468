/* The reader of Open MPI's queues when they are in UCX: its entry points. */
#include "pml.h"
#include <stdlib.h>
#include <string.h>

#define REMEDY "start the job as `mpirun ... mpiqueues track PROGRAM`, or with `--mca pml ob1`"

const char provider_version[] = "mpiqueues: Open MPI over UCX 1.12 and later";

/* The PML's module holds UCX's context and then the worker, after its functions. */
static struct ucx_worker *find_worker(struct pml *pml)
{
    enum { LAST_PLACE = 320 };
    uint64_t module = mq_symbol(pml->ompi.reader, "ompi_pml_ucx");
    for (int offset = 0; module && offset < LAST_PLACE; offset += 8) {
        struct ucx_worker *worker = ucx_find_worker(pml->ucx, ompi_word(&pml->ompi, module, offset + 8));
        if (worker && worker->context == ompi_word(&pml->ompi, module, offset))
            return worker;
    }
    return NULL;
}

static void forget(struct pml *pml)
{
    ucx_release(pml->ucx);
    free(pml->peers);
    ompi_close_contexts(&pml->contexts);
    free(pml->unagreed);
    *pml = (struct pml){.ompi = pml->ompi};
}

/* Returns why the PML's worker cannot be read, or null. */
static const char *read_ucx(struct pml *pml)
{
    forget(pml);
    pml->ucx = ucx_read(pml->ompi.reader);
    if (!pml->ucx)
        return "out of memory";
    if (pml->ucx->refusal)
        return pml->ucx->refusal;
    pml->worker = find_worker(pml);
    if (!pml->worker)
        return "UCX does not list the worker of Open MPI's PML: it has been shut down, or the memory is "
               "corrupt";
    if (pml->worker->refusal)
        return pml->worker->refusal;
    const char *refusal = ompi_open_contexts(&pml->ompi, &pml->contexts);
    if (refusal)
        return refusal;
    return pml_find_unagreed(pml) && pml_find_peers(pml) ? NULL : "out of memory";
}

int provider_open(struct mq_provider *provider)
{
    struct pml *pml = provider->state = calloc(1, sizeof *pml);
    if (!pml)
        return mq_refuse(provider, MQSX_NO_MEMORY, "out of memory");
    /* Open MPI's own reader says what is wrong with a process that is not running, or not as expected. */
    if (!ompi_runs_on(&pml->ompi, provider, "ucx"))
        return mq_refuse(provider, MQSX_ABSENT, "this process does not use Open MPI's ucx PML");
    const char *refusal = read_ucx(pml);
    pml->is_fresh = !refusal;
    return refusal ? mq_refuse(provider, MQSX_LAYOUT, "%s; " REMEDY, refusal) : MQS_OK;
}

static bool is_ucc(const struct ucx_worker *worker)
{
    static const char name[] = "UCC_UCP_CONTEXT";
    return strncmp(worker->context_name, name, sizeof name - 1) == 0;
}

static void add_worker(struct pml *pml, const struct ucx_worker *worker)
{
    if (worker == pml->worker)
        pml_add_operations(pml);
    else
        pml_add_ucc_operations(pml, worker);
    for (int queue = 0; queue < MQS_QUEUES; queue++) {
        if (worker->incomplete[queue])
            pml->incomplete[queue] = worker->incomplete[queue];
        else if (worker->refusal)
            pml->incomplete[queue] = "UCC's worker could not be read; run with `--mca coll_ucc_enable 0`";
    }
}

void provider_read(struct mq_provider *provider)
{
    struct pml *pml = provider->state;
    const char *refusal = pml->is_fresh ? NULL : read_ucx(pml);
    pml->is_fresh = false;
    if (refusal || !mq_add_communicator(provider, provider->facts.count)) {
        provider->incomplete = "UCX's worker can no longer be read; look again";
        return;
    }
    for (size_t i = 0; i < pml->ucx->worker_count; i++) {
        const struct ucx_worker *worker = &pml->ucx->workers[i];
        if (worker == pml->worker || is_ucc(worker))
            add_worker(pml, worker);
    }
    for (int queue = 0; queue < MQS_QUEUES; queue++)
        if (pml->incomplete[queue])
            mq_mark_all(provider, queue, pml->incomplete[queue]);
}

static bool has_foreign_operations(const struct pml *pml)
{
    for (size_t i = 0; i < pml->ucx->worker_count; i++) {
        const struct ucx_worker *worker = &pml->ucx->workers[i];
        if (worker != pml->worker && !is_ucc(worker) && worker->operation_count)
            return true;
    }
    return false;
}

bool provider_answer(struct mq_provider *provider, const mqsx_question *question)
{
    const struct pml *pml = provider->state;
    struct mq_facts *facts = &provider->facts;
    if (strcmp(question->subject, "process") != 0)
        return false;
    if (!pml || !pml->peers)
        return true;
    ucx_put_process(pml->ucx, pml->worker, true, facts);
    if (has_foreign_operations(pml)) {
        mq_put_list(facts, MQ_FIELD(process, notes));
        mq_put_item_text(facts, "Another library has tagged operations in UCX, which are not listed");
        mq_put_end(facts);
    }
    return true;
}

void provider_close(struct mq_provider *provider)
{
    if (provider->state)
        forget(provider->state);
    free(provider->state);
}
