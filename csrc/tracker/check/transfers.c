#include "transfers.h"
#include "../handles.h"
#include "../requests.h"
#include "buffers.h"
#include "leaks.h"
#include "streams.h"

/* The buffers of one call are not compared with each other. */
static uint64_t families;

/* An argument that MPI ignores may hold anything, so the datatype is looked up only if there is data. */
static struct mqt_datatype *type_of(int64_t count, mqt_word handle)
{
    const struct mqt_handle *known = count > 0 ? mqt_look_up(MQT_DATATYPE, handle) : NULL;
    return known ? known->contents : NULL;
}

struct collective {
    const struct mqt_call *call;
    struct mqt_communicator *comm;
    bool is_active;
    size_t width;
    uint64_t family;
};

static int64_t number_at(const struct collective *collective, mqt_word array, int index)
{
    return collective->width == sizeof(int) ? mqt_int_at(array, index) : ((const int64_t *)array)[index];
}

static uint32_t use_of(const struct mqt_call *call, int64_t count, mqt_word type)
{
    return mqt_use_of(call->function, call->site, count, type_of(count, type));
}

static int64_t count_for(const struct collective *collective, const struct mqt_data *data, int peer)
{
    return data->counts ? number_at(collective, data->counts, peer) : data->count;
}

static mqt_word type_for(const struct mqt_data *data, int peer)
{
    return data->types ? mqt_handle_at(data->types, peer) : data->type;
}

/* With `spares_own_part`, the MPI leaves alone the part that this rank would have sent to itself. */
static void lend(const struct collective *collective, const struct mqt_data *data, bool writes,
                 bool spares_own_part)
{
    struct mqt_operation *operation = collective->call->operation;
    struct mqt_borrower borrower = {operation->function, operation->site,    writes,
                                    !operation->waiter,  collective->family, false};
    int peers = collective->comm->peer_count;
    if (!collective->is_active || data->buffer == mqt_abi.in_place || (data->counts && !data->places))
        return;
    bool is_by_peer = data->counts || (data->is_for_each && spares_own_part);
    for (int peer = 0; peer < (is_by_peer ? peers : 1); peer++) {
        if (is_by_peer && spares_own_part && peer == collective->comm->rank)
            continue;
        int64_t count = count_for(collective, data, peer) * (data->is_for_each && !is_by_peer ? peers : 1);
        struct mqt_datatype *type = type_of(count, type_for(data, peer));
        int64_t unit = data->types || !type ? 1 : type->extent;
        int64_t place = (data->counts ? number_at(collective, data->places, peer) : peer * count) * unit;
        mqt_lend(borrower.outlasts_call ? &operation->loans : NULL, &borrower, data->buffer + (mqt_word)place,
                 count, type);
    }
}

/* In a vector collective each pair of ranks may use other types, so each pair has its channel. */
static void append_each(const struct collective *collective, enum mqt_side side, const struct mqt_data *data,
                        int only_peer)
{
    struct mqt_communicator *comm = collective->comm;
    int end = only_peer == MQT_ANY ? comm->peer_count : only_peer + 1;
    for (int peer = only_peer == MQT_ANY ? 0 : only_peer; peer < end; peer++) {
        int64_t count = count_for(collective, data, peer);
        struct mqt_datatype *type = type_of(count, type_for(data, peer));
        comm->is_unordered |= count > 0 && !type;
        /* A rank's own part is left out, since it may be in place. */
        if (type && type->size && (comm->remote_group || peer != comm->rank))
            mqt_append_use(comm, peer, MQT_VECTOR_COLLECTIVES, side,
                           mqt_use_of(collective->call->function, collective->call->site, count, type), NULL);
    }
}

/* What it sends is the sum of what the ranks of its own group receive. */
static void divide(const struct collective *collective, struct mqt_data *out, struct mqt_data *in)
{
    const struct mqt_group *own = mqt_pointer(collective->comm->group);
    out->count = 0;
    for (int rank = 0; rank < own->size; rank++)
        out->count += count_for(collective, in, rank);
    *in = (struct mqt_data){
        .buffer = in->buffer, .count = count_for(collective, in, collective->comm->rank), .type = in->type};
}

static void follow(const struct collective *collective, const struct mqt_transfer *transfer)
{
    struct mqt_communicator *comm = collective->comm;
    struct mqt_data out = transfer->out, in = transfer->in;
    enum mqt_flow flow = transfer->flow;
    int root = transfer->root;
    bool is_root = root == (comm->remote_group ? mqt_abi.root : comm->rank);
    bool is_leaf = root >= 0 && root < comm->peer_count,
         from_root = flow == MQT_BROADCAST || flow == MQT_SCATTER;
    bool sends = from_root ? is_root : flow != MQT_GATHER || is_leaf;
    bool receives =
        from_root ? is_leaf && !(flow == MQT_BROADCAST && is_root) : flow != MQT_GATHER || is_root;
    receives &= in.buffer != mqt_abi.in_place && !(flow == MQT_EXCLUSIVE_SCAN && comm->rank == 0);
    if (flow == MQT_REDUCE_SCATTER)
        divide(collective, &out, &in);
    if (sends)
        lend(collective, &out, false, flow == MQT_SCATTER && in.buffer == mqt_abi.in_place);
    if (receives)
        lend(collective, &in, true, flow == MQT_GATHER && sends && out.buffer == mqt_abi.in_place);

    if (sends &&
        out.buffer == mqt_abi.in_place) { /* It sends its own part of the other buffer, or all of it. */
        bool sends_own_part = in.counts && !transfer->is_pairwise;
        sends = flow != MQT_GATHER || (receives && !transfer->is_vector);
        out = in;
        out.counts = sends_own_part ? 0 : in.counts;
        out.count = sends && sends_own_part ? count_for(collective, &in, comm->rank) : in.count;
    }
    if (!transfer->is_vector) {
        uint32_t sent = sends ? use_of(collective->call, out.count, out.type) : 0;
        uint32_t received = receives ? use_of(collective->call, in.count, in.type) : 0;
        mqt_append_use(comm, MQT_ANY, MQT_REGULAR_COLLECTIVES, MQT_OUT, sent, NULL);
        mqt_append_use(comm, MQT_ANY, MQT_REGULAR_COLLECTIVES, MQT_IN, received, NULL);
        return;
    }
    if (sends)
        append_each(collective, MQT_OUT, &out, flow == MQT_GATHER ? root : MQT_ANY);
    if (receives)
        append_each(collective, MQT_IN, &in, flow == MQT_SCATTER ? root : MQT_ANY);
}

void mqt_check_collective(const struct mqt_call *call, bool is_active, size_t width,
                          const struct mqt_transfer *transfer)
{
    if (!call->operation)
        return;
    mqt_lock();
    mqt_transfers++;
    follow(&(struct collective){call, mqt_communicator_of(call->operation), is_active, width, ++families},
           transfer);
    mqt_unlock();
}

static struct mqt_partner *target_of(mqt_word handle, int rank)
{
    const struct mqt_communicator *window = mqt_find(MQT_WINDOW, handle);
    return window ? mqt_get(&window->partner_table, (uint32_t)rank) : NULL;
}

void mqt_check_access(struct mqt_call *call, int rank, const struct mqt_one_sided *access)
{
    bool sends = mqt_handle(access->reduction) != mqt_abi.reductions[MQT_OP_NO_OP - MQT_OP_MAX];
    const struct mqt_data none = {0}, *origin = sends ? &access->origin : &none;
    const struct mqt_data *buffers[] = {origin, &access->compared, &access->result};
    struct mqt_datatype *types[3];
    bool is_get = !access->origin.type;
    mqt_lock();
    call->family = ++families;
    if (call->untracked || access->target.count <= 0) {
        mqt_unlock();
        return;
    }
    mqt_transfers++;
    uint32_t target = use_of(call, access->target.count, access->target.type);
    mqt_journal_pair(use_of(call, origin->count, origin->type), target);
    mqt_journal_pair(target, use_of(call, access->result.count, access->result.type));
    for (int i = 0; i < 3;
         i++) /* This may let go of the lock, and the loans of one call must stay together. */
        types[i] = mqt_hold_datatype(type_of(buffers[i]->count, buffers[i]->type));
    struct mqt_partner *partner = target_of(call->window, rank);
    for (int i = 0; i < 3; i++) {
        struct mqt_borrower borrower = {call->function, call->site,   buffers[i] == &access->result,
                                        true,           call->family, is_get};
        if (partner)
            mqt_lend(&partner->loans, &borrower, buffers[i]->buffer, buffers[i]->count, types[i]);
        mqt_drop_datatype(types[i]);
    }
    mqt_unlock();
}

void mqt_checked_access(const struct mqt_call *call, int result, int rank, mqt_word request)
{
    enum { NO_REQUEST = 1 };
    mqt_lock();
    struct mqt_partner *partner = call->untracked ? NULL : target_of(call->window, rank);
    if (partner)
        mqt_sample_loans(partner->loans, call->family);
    if (partner && (result != 0 || request)) {
        mqt_word handle = result == 0 ? mqt_handle_at(request, 0) : NO_REQUEST;
        mqt_tie_loans(partner->loans, call->family, handle);
        if (result != 0 || mqt_is_born_complete(handle))
            mqt_end_tied_loans(handle, NULL);
    }
    mqt_unlock();
}

void mqt_check_flush(const struct mqt_call *call, mqt_word handle, int rank)
{
    mqt_lock();
    const struct mqt_communicator *window = mqt_find(MQT_WINDOW, handle);
    struct mqt_partner *each =
        window && rank == MQT_ANY ? mqt_pointer(window->partners) : target_of(handle, rank);
    for (; each; each = rank == MQT_ANY ? mqt_pointer(each->next) : NULL)
        mqt_end_loans(&each->loans, call);
    mqt_unlock();
}
