#include "process.h"
#include "groups.h"
#include "layout.h"
#include "netmod_ofi.h"
#include "netmod_ucx.h"
#include "pools.h"
#include "search.h"
#include "shared_memory.h"

/* Offsets in MPIR_Process that all series share. */
enum { STATE = 0, RANK = 12, SIZE = 16, NODE_COUNT = 28 };
/* From its pointer to MPI_COMM_WORLD. */
enum { PARENT = 16 };
/* From its predefined attributes. */
enum { IO = 8, LAST_CODE = 12, TAG_BITS = 28 };
/* Values of the state, which 4.0 changed. */
enum { STARTED = 2, OLD_STARTED = 1, OLD_FINALIZED = 2, LAST_STATE = 3 };

static int world_pointer_offset(const struct mpich *mpich)
{
    return mpich->series >= MPICH_4_2 ? 72 : 64;
}

static int attributes_offset(const struct mpich *mpich)
{
    return world_pointer_offset(mpich) + (mpich->series >= MPICH_5_0 ? 24 : 32);
}

static bool is_process(const struct mpich *mpich, uint64_t address)
{
    enum { LEAST_LAST_CODE = 0x3fffffff };
    uint64_t attributes = address + (uint64_t)attributes_offset(mpich);
    return mpich_int(mpich, attributes, LAST_CODE) >= LEAST_LAST_CODE &&
           (uint32_t)mpich_int(mpich, attributes, TAG_BITS) <= 31 &&
           mpich_int(mpich, attributes, TAG_BITS) >= 16 &&
           mpich_int(mpich, attributes, IO) >= MPICH_ANY_SOURCE && mpich_int(mpich, attributes, IO) < 0 &&
           (uint32_t)mpich_int(mpich, address, STATE) <= LAST_STATE;
}

static bool is_world(const struct mpich *mpich, uint64_t address)
{
    return mpich_handle(mpich, address) == MPICH_HANDLE(MPICH_BUILTIN, MPICH_COMM, 0) &&
           mpich_handle(mpich, address + (uint64_t)mpich->comm_size) ==
               MPICH_HANDLE(MPICH_BUILTIN, MPICH_COMM, 1);
}

static bool may_have_sessions(struct mpich *mpich)
{
    if (mpich->series == MPICH_3_4)
        return false;
    struct mpich_pool pool;
    return !mpich_load_pool(mpich, mpich_find_pool(mpich, MPICH_SESSION), MPICH_SESSION, &pool) ||
           pool.in_use != 0;
}

/* MPI_Finalize runs the attribute callbacks of the predefined communicators, and then releases them. */
static bool is_past_callbacks(const struct mpich *mpich)
{
    uint64_t self = mpich->world + (uint64_t)mpich->comm_size, faults = mpich->reader->faults;
    uint64_t pointers = mpich->process + (uint64_t)world_pointer_offset(mpich);
    bool is_past;
    if (mpich->series == MPICH_3_4) /* All callbacks come before any release. */
        is_past = mpich_int(mpich, self, MPICH_REFERENCES) == 0;
    else if (mpich->series >= MPICH_4_1 && mpich_word(mpich, pointers, PARENT))
        is_past = false; /* Its callbacks come last. */
    else
        is_past = !mpich_word(mpich, pointers, 0) || mpich_int(mpich, mpich->world, MPICH_REFERENCES) == 0;
    return is_past && mpich->reader->faults == faults;
}

/* Between those two steps, 3.4 closes its connections and waits for the other ranks to do the same. */
static bool is_closing_connections(const struct mpich *mpich)
{
    enum { JOB_SIZE = 16, JOB_IS_CLOSED = 40 };
    uint64_t job = mpich_ch3_job(mpich);
    return mpich_int(mpich, job, JOB_SIZE) == mpich->world_size && mpich_int(mpich, job, JOB_IS_CLOSED) == 1;
}

static int refuse_while_initializing(struct mpich *mpich)
{
    mpich->phase = MQ_PHASE_INITIALIZING;
    return mq_refuse(mpich->provider, MQSX_PHASE,
                     "the rank is still in MPI_Init, so there are no queues; if it stays there, check that "
                     "every rank has started");
}

static int refuse_sessions(struct mpich *mpich)
{
    return mq_refuse(mpich->provider, MQSX_PHASE,
                     "the program uses MPI sessions without MPI_Init, and their queues cannot be read; the "
                     "stacks still show its calls");
}

static int refuse_layout(struct mpich *mpich, const char *what)
{
    return mq_refuse(mpich->provider, MQSX_LAYOUT,
                     "%s in this %s is not as expected: an unusual build, or corrupt memory; " MPICH_TRACK,
                     what, mpich->name);
}

static int check_phase(struct mpich *mpich)
{
    int32_t state = mpich_int(mpich, mpich->process, STATE);
    bool is_released = mpich->world && is_past_callbacks(mpich);
    if ((!mpich->world || is_released) && mpich->series != MPICH_3_4 && may_have_sessions(mpich))
        return refuse_sessions(mpich);
    if (mpich->series == MPICH_3_4 ? state == OLD_FINALIZED : is_released && state == 0) {
        mpich->phase = MQ_PHASE_FINALIZED;
        return mq_refuse(
            mpich->provider, MQSX_PHASE,
            "MPI_Finalize has returned, so the queues are gone; look at a rank that has not finalized");
    }
    if (state != (mpich->series == MPICH_3_4 ? OLD_STARTED : STARTED))
        return refuse_while_initializing(mpich);
    if (!mpich->world)
        return refuse_layout(mpich, "MPI_COMM_WORLD");
    mpich->phase = is_released ? MQ_PHASE_FINALIZING : MQ_PHASE_RUNNING;
    return MQS_OK;
}

static bool read_world(struct mpich *mpich, int mutex_size)
{
    mpich_lay_out_communicators(mpich, mutex_size);
    const struct mpich_comm_layout *comm = &mpich->comm;
    uint64_t self = mpich->world + (uint64_t)mpich->comm_size;
    mpich->world_rank = mpich_int(mpich, mpich->process, RANK);
    mpich->world_size = mpich_int(mpich, mpich->process, SIZE);
    mpich->node_count = mpich_int(mpich, mpich->process, NODE_COUNT);
    mpich->tag_bits = mpich_int(mpich, mpich->process, attributes_offset(mpich) + TAG_BITS);
    mpich->has_world = mpich->world_rank >= 0 && mpich->world_rank < mpich->world_size &&
                       mpich->world_size <= MQSX_MAX_RANKS &&
                       mpich_int(mpich, mpich->world, comm->rank) == mpich->world_rank &&
                       mpich_int(mpich, mpich->world, comm->local_size) == mpich->world_size &&
                       mpich_int(mpich, mpich->world, comm->remote_size) == mpich->world_size &&
                       mpich_int(mpich, self, comm->local_size) == 1 &&
                       mq_read_unsigned(mpich->reader, self + (uint64_t)comm->receive_context, 2) == 1 << 4;
    return mpich->has_world;
}

/* The pool of communicators is set up by the loader, that of requests early in MPI_Init. */
static int find_pools(struct mpich *mpich)
{
    struct mpich_pool pool;
    mpich->comm_pool = mpich_find_pool(mpich, MPICH_COMM);
    if (!mpich_load_pool(mpich, mpich->comm_pool, MPICH_COMM, &pool))
        return refuse_layout(mpich, "the pool of communicators");
    mpich->comm_size = pool.object_size;
    mpich->request_pools = mpich_find_pool(mpich, MPICH_REQUEST);
    if (mpich_load_pool(mpich, mpich->request_pools, MPICH_REQUEST, &pool))
        mpich->request_size = pool.object_size;
    return MQS_OK;
}

int mpich_open_process(struct mpich *mpich)
{
    static const struct mpich_variable process = {"process", "MPIR_Process", is_process, false};
    static const struct mpich_variable world = {"world", "MPIR_Comm_builtin", is_world, false};
    int code = find_pools(mpich);
    if (code != MQS_OK)
        return code;
    uint64_t faults = mpich->reader->faults;
    mpich->process = mpich_find_variable(mpich, &process);
    mpich->world = mpich_find_variable(mpich, &world);
    if (!mpich->request_size && !mpich->process && !mpich->world && mpich->reader->faults == faults) {
        mpich->phase = MQ_PHASE_NOT_INITIALIZED;
        return mq_refuse(
            mpich->provider, MQSX_PHASE,
            "the program has not called MPI_Init yet, so there are no queues; let it run further");
    }
    if (!mpich->process && !mpich->world && mpich->reader->faults == faults)
        return refuse_while_initializing(mpich);
    if (!mpich->process)
        return refuse_layout(mpich, "the state of the process");
    code = check_phase(mpich);
    if (code != MQS_OK)
        return code;
    /* In this order: a larger mutex finds a null pointer for a size, where a smaller one could find another
     * size. */
    if (!read_world(mpich, MPICH_AARCH64_MUTEX) && !read_world(mpich, MPICH_USUAL_MUTEX)) {
        mpich->phase = MQ_UNKNOWN;
        return refuse_layout(mpich, "MPI_COMM_WORLD");
    }
    const char *odd = mpich_find_layout(mpich);
    if (odd && mpich->phase == MQ_PHASE_FINALIZING)
        return mq_refuse(mpich->provider, MQSX_PHASE,
                         "MPI_Finalize has taken the queues apart; look at a rank that has not finalized");
    if (odd)
        return refuse_layout(mpich, odd);
    if (mpich->series == MPICH_3_4 && is_closing_connections(mpich))
        mpich->phase = MQ_PHASE_FINALIZING;
    return MQS_OK;
}

/* The C library's record of a thread points to itself on x86-64. On aarch64 its empty list of robust mutexes
 * does. */
static bool is_thread(const struct mpich *mpich, uint64_t thread)
{
    enum { SELF = 16, ROBUST_LIST = 224 };
    return mpich_word(mpich, thread, SELF) == thread ||
           mpich_word(mpich, thread, ROBUST_LIST) == thread + ROBUST_LIST;
}

/* MPIR_ThreadInfo has the level, the main thread, and whether locks are taken. A mutex can look like that,
 * so it is believed only beside MPIR_Process, with which it is defined. */
static bool is_thread_info(const struct mpich *mpich, uint64_t address)
{
    enum { MAIN_THREAD = 8, TAKES_LOCKS = 16, BESIDE = 256 };
    if (address - mpich->process + BESIDE > (uint64_t)2 * BESIDE)
        return false;
    uint64_t level = mpich_word(mpich, address, 0), thread = mpich_word(mpich, address, MAIN_THREAD);
    uint64_t takes_locks = mpich_word(mpich, address, TAKES_LOCKS);
    bool locks_agree = takes_locks == (level == MQ_THREAD_MULTIPLE) || !takes_locks;
    return level <= MQ_THREAD_MULTIPLE && locks_agree && thread && is_thread(mpich, thread);
}

static void put_thread_level(struct mpich *mpich)
{
    static const struct mpich_variable shape = {"threads", NULL, is_thread_info, true};
    uint64_t info = mq_symbol(mpich->reader, "MPIR_ThreadInfo");
    if (!info)
        info = mpich_find_variable(mpich, &shape);
    uint64_t faults = mpich->reader->faults;
    uint32_t level = (uint32_t)mpich_int(mpich, info, 0);
    if (info && mpich->reader->faults == faults)
        mq_put_choice(&mpich->provider->facts, MQ_FIELD(process, thread_level), level);
}

/* ch4 has a count of freed requests until 4.1. The two queues of active messages follow it, then a pointer
 * to a pool, which starts with the size of its cells and how many a block has. */
static bool is_progress_count(const struct mpich *mpich, uint64_t address)
{
    enum { POOL = 24, CELL_SIZE = 272, CELLS = 1024 };
    uint64_t pool = mpich_word(mpich, address, POOL);
    return pool && pool % 8 == 0 && mpich_word(mpich, address, POOL + 8) &&
           mpich_word(mpich, pool, 0) == CELL_SIZE && mpich_word(mpich, pool, 8) == CELLS;
}

static void put_progress(struct mpich *mpich)
{
    static const struct mpich_variable ch4_count = {"progress", NULL, is_progress_count, true};
    uint64_t count = 0;
    if (mpich->is_ch3)
        count = mq_symbol(mpich->reader, "MPIDI_CH3I_progress_completion_count");
    else if (mpich->series <= MPICH_4_1 && mpich->phase == MQ_PHASE_RUNNING)
        count = mpich_find_variable(mpich, &ch4_count);
    uint64_t faults = mpich->reader->faults;
    uint32_t value = (uint32_t)mpich_int(mpich, count, 0);
    if (count && mpich->reader->faults == faults)
        mq_put_unsigned(&mpich->provider->facts, MQ_FIELD(process, progress), value);
}

/* MPIX_Async_start, from 4.3, has the progress loop call the program. Its lists have no shape to be found by.
 */
static bool may_have_async_hooks(const struct mpich *mpich)
{
    enum { LISTS = 65 };
    if (mpich->series < MPICH_4_3)
        return false;
    uint64_t lists = mq_symbol(mpich->reader, "async_things_list"), faults = mpich->reader->faults;
    for (int i = 0; lists && i < LISTS; i++)
        if (mpich_word(mpich, lists, 8 * i))
            return true;
    return !lists || mpich->reader->faults != faults;
}

static void put_notes(struct mq_facts *facts, const struct mpich_snapshot *snapshot)
{
    if (!snapshot->has_bare_sends && !snapshot->has_bare_receives)
        return;
    mq_put_list(facts, MQ_FIELD(process, notes));
    if (snapshot->has_bare_sends)
        mq_put_item_text(
            facts, "MPICH keeps no peer, tag or size for a send through shared memory. `mpiqueues show` "
                   "takes them from the message, once that has reached the receiver's queue.");
    if (snapshot->has_bare_receives)
        mq_put_item_text(facts, "MPICH keeps no source or tag for a receive in libfabric, and it was not "
                                "found in the provider's queues; to see them, " MPICH_TRACK ".");
    mq_put_end(facts);
}

void mpich_put_process(struct mpich *mpich)
{
    struct mq_facts *facts = &mpich->provider->facts;
    if (*mpich->name)
        mq_put_text(facts, MQ_FIELD(process, mpi), mpich->name);
    mq_put_choice(facts, MQ_FIELD(process, phase), mpich->phase);
    if (!mpich->has_world)
        return;
    mq_put_number(facts, MQ_FIELD(process, world_rank), mpich->world_rank);
    mq_put_number(facts, MQ_FIELD(process, world_size), mpich->world_size);
    put_thread_level(mpich);
    const struct mpich_snapshot *snapshot = mpich->snapshot;
    if (!snapshot)
        return;
    if (!mpich_put_shared_memory(mpich, snapshot) && !mpich_put_ucx_facts(mpich, snapshot) &&
        !mpich_put_ofi_facts(mpich, snapshot))
        put_progress(mpich);
    put_notes(facts, snapshot);
    mq_put_flag(facts, MQ_FIELD(process, hidden_requests), snapshot->has_hidden_requests);
    mq_put_flag(facts, MQ_FIELD(process, hooks),
                snapshot->has_generalized_requests || may_have_async_hooks(mpich));
}
