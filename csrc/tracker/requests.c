#include "requests.h"

struct mqt_table mqt_requests;
mqt_word mqt_shared[MQT_MOST_SHARED];
int mqt_shared_count;

static void add_flaws(const struct mqt_operation *operation, unsigned flaws)
{
    if (operation->kind == MQT_SEND || operation->kind == MQT_RECEIVE)
        mqt_communicator_of(operation)->flaws |= flaws;
}

static void discard(struct mqt_operation *operation)
{
    if (operation->request)
        mqt_remove(&mqt_requests, operation->request, operation);
    for (struct mqt_operation *next; operation; operation = next) {
        next = operation->next;
        mqt_free_operation(operation);
    }
}

static void complete(struct mqt_operation *operation, mqt_word status)
{
    for (; operation; operation = operation->next)
        mqt_complete(operation, status);
}

/* Its request has been waited for. */
static void retire(struct mqt_operation *operation)
{
    if (!operation->persistent) {
        discard(operation);
        return;
    }
    operation->state = MQT_INACTIVE;
    operation->claimed = operation->cancelling = false;
    operation->doubtful = false;
}

static void fail(struct mqt_operation *first, int result)
{
    for (struct mqt_operation *operation = first; operation; operation = operation->next) {
        if (mqt_rejected(result))
            mqt_undo(operation);
        else if (operation->state == MQT_PENDING) /* Such as a truncation, which uses up a message. */
            add_flaws(operation, MQT_MISCOUNTED);
    }
}

void mqt_finish_slowly(struct mqt_call *call, int result, mqt_word status)
{
    struct mqt_operation *operation = call->operation;
    if (!operation)
        return;
    if (MQT_RARELY(result != 0))
        fail(operation, result);
    else
        complete(operation, status);
    discard(operation);
}

/* `old` has a handle that the MPI has handed out again, and no Wait or Test can have freed it. */
static void resolve_clash(struct mqt_operation *old, bool both_sends)
{
    if (both_sends && mqt_shared_count < MQT_MOST_SHARED && !mqt_is_born_complete(old->request))
        mqt_shared[mqt_shared_count++] = old->request;
    else if (old->kind == MQT_RECEIVE) /* It ended in a call that the tracker did not see. */
        add_flaws(old, MQT_MISCOUNTED);
    discard(old);
}

static void bind(struct mqt_operation *operation, mqt_word handle)
{
    struct mqt_operation *old = mqt_get(&mqt_requests, handle);
    if (MQT_RARELY(old) && old->claimed)
        old->displaced = true;
    else if (MQT_RARELY(old))
        resolve_clash(old, old->kind == MQT_SEND && operation->kind == MQT_SEND && !old->persistent &&
                               !operation->persistent);
    if (mqt_is_born_complete(handle)) {
        complete(operation, 0);
        discard(operation);
    } else if (!mqt_put(&mqt_requests, handle, operation)) {
        discard(operation);
    } else {
        for (; operation; operation = operation->next)
            operation->request = handle;
    }
}

void mqt_issue_slowly(struct mqt_call *call, int result, enum mqt_form form, mqt_word request)
{
    struct mqt_operation *operation = call->operation;
    if (MQT_RARELY(!operation) && result == 0 && !call->untracked) {
        /* Known, so that a wait for it does not seem to be for something that is not followed. */
        operation = mqt_new_operation(NULL, call->site);
        if (operation) {
            operation->persistent = form == MQT_PERSISTENT;
            operation->kind = MQT_NOTHING;
        }
    }
    if (operation && result == 0) {
        bind(operation, mqt_handle_at(request, 0));
    } else if (operation) {
        fail(operation, result);
        discard(operation);
    }
}

void mqt_abandon(struct mqt_call *call)
{
    mqt_lock();
    if (call->operation) {
        add_flaws(call->operation, MQT_MISCOUNTED);
        discard(call->operation);
    }
    for (int i = 0; i < call->claim_count; i++)
        if (call->claims[i]) {
            add_flaws(call->claims[i], MQT_MISCOUNTED | MQT_ABANDONED);
            discard(call->claims[i]);
        }
    mqt_unlock();
}

/* Returns room for `count` items, or null. What was there is lost. */
static void *reserve(void *block, size_t *capacity, size_t count, size_t size)
{
    if (count <= *capacity)
        return block;
    mqt_release(block, *capacity * size);
    block = mqt_allocate(count, size);
    *capacity = block ? count : 0;
    return block;
}

/* Fills `call->claims` with the operation of each request, or null, and with `await` marks them as waited
 * for. Returns whether any needs a status. */
MQT_INLINE bool claim(struct mqt_call *call, int count, mqt_word handles, bool await)
{
    bool needs_status = false;
    if (count <= 0 || !handles)
        return false;
    if (MQT_RARELY((size_t)count > call->claim_capacity))
        call->claims = reserve(call->claims, &call->claim_capacity, (size_t)count, sizeof(void *));
    if (!call->claims)
        return false;
    call->claim_count = count;
    for (int i = 0; i < count; i++) {
        mqt_word handle = mqt_handle_at(handles, i);
        call->claims[i] = NULL;
        if (handle == mqt_abi.null_request || mqt_is_born_complete(handle))
            continue;
        struct mqt_operation *operation = mqt_get(&mqt_requests, handle);
        if (MQT_RARELY(!operation || operation->claimed)) {
            call->untracked = true;
            continue;
        }
        operation->claimed = true;
        for (call->claims[i] = operation; operation; operation = operation->next) {
            needs_status |= mqt_needs_status(operation);
            if (await)
                mqt_await(call, operation);
        }
    }
    return needs_status;
}

static inline void release_claims(struct mqt_call *call)
{
    for (int i = 0; i < call->claim_count; i++) {
        struct mqt_operation *operation = call->claims[i];
        if (operation && MQT_RARELY(operation->displaced))
            resolve_clash(operation, operation->kind == MQT_SEND);
        else if (operation)
            operation->claimed = false;
    }
}

void mqt_start_requests(struct mqt_call *call, int count, mqt_word handles)
{
    mqt_lock();
    claim(call, count, handles, false);
    for (int i = 0; i < call->claim_count; i++) {
        struct mqt_operation *operation = call->claims[i];
        if (operation && operation->kind != MQT_NOTHING && operation->state == MQT_INACTIVE) {
            operation->order = mqt_communicator_of(operation)->order++;
            operation->waiter = 0;
            mqt_start(operation, operation->kind);
        } else if (operation) {
            operation->claimed = false;
            call->claims[i] = NULL;
        }
    }
    mqt_unlock();
}

void mqt_started_requests(struct mqt_call *call, int result)
{
    mqt_lock();
    for (int i = call->claim_count - 1; result != 0 && i >= 0; i--) {
        struct mqt_operation *operation = call->claims[i];
        if (operation && call->claim_count == 1 && mqt_rejected(result)) {
            mqt_undo(operation);
        } else if (operation) { /* Some may have started. */
            operation->doubtful = true;
            add_flaws(operation, MQT_MISCOUNTED);
        }
    }
    release_claims(call);
    mqt_unlock();
}

/* It makes no claim, since another thread may be waiting for the request. */
void mqt_cancel(mqt_word request)
{
    mqt_lock();
    struct mqt_operation *operation = request ? mqt_get(&mqt_requests, mqt_handle_at(request, 0)) : NULL;
    for (; operation; operation = operation->next)
        if (operation->state == MQT_PENDING && operation->kind != MQT_COLLECTIVE)
            operation->doubtful = operation->cancelling = true;
    mqt_unlock();
}

void mqt_free_request(struct mqt_call *call, mqt_word request)
{
    mqt_lock();
    claim(call, 1, request, false);
    mqt_unlock();
}

void mqt_freed_request(struct mqt_call *call, int result)
{
    struct mqt_operation *first = call->claim_count ? call->claims[0] : NULL;
    mqt_lock();
    if (result == 0 && first) {
        /* A send was counted when it started. Nothing will say what becomes of the others. */
        for (const struct mqt_operation *operation = first; operation; operation = operation->next)
            if (operation->state == MQT_PENDING && operation->cancelling)
                add_flaws(operation, MQT_MISCOUNTED);
            else if (operation->state == MQT_PENDING && operation->kind == MQT_RECEIVE)
                add_flaws(operation, MQT_MISCOUNTED | MQT_FREED_RECEIVE);
        discard(first);
    } else {
        release_claims(call);
    }
    mqt_unlock();
}

mqt_word mqt_wait(struct mqt_call *call, bool polling, int count, mqt_word handles, int status_count,
                  mqt_word statuses)
{
    call->polling = polling;
    mqt_lock();
    /* A poll in a callback would leave its marks to the call that it is within. */
    bool needs_status = claim(call, count, handles, !polling || !call->outer);
    /* Another thread may yet cancel one of them. */
    if ((needs_status || mqt_threaded) && statuses == mqt_abi.status_ignore && call->claim_count) {
        call->statuses =
            reserve(call->statuses, &call->status_capacity, (size_t)status_count, mqt_abi.status_size);
        statuses = call->statuses ? (mqt_word)call->statuses : statuses;
    }
    mqt_unlock();
    return statuses;
}

static inline mqt_word status_at(mqt_word statuses, int index)
{
    return statuses == mqt_abi.status_ignore ? 0 : statuses + (size_t)index * mqt_abi.status_size;
}

MQT_INLINE void report(struct mqt_call *call, int index, mqt_word status)
{
    struct mqt_operation *operation = index >= 0 && index < call->claim_count ? call->claims[index] : NULL;
    if (!operation)
        return;
    mqt_word handle = operation->request;
    call->claims[index] = NULL;
    if (mqt_end_simply(operation)) {
        mqt_remove(&mqt_requests, handle, operation);
    } else {
        complete(operation, status);
        retire(operation);
    }
}

/* After an error, only the handles say reliably which requests are over. */
static void salvage(struct mqt_call *call, int result, mqt_word handles)
{
    for (int i = 0; i < call->claim_count && !mqt_rejected(result); i++) {
        struct mqt_operation *first = call->claims[i];
        for (struct mqt_operation *operation = first; operation; operation = operation->next)
            if (operation->state == MQT_PENDING) {
                operation->doubtful = true;
                add_flaws(operation, MQT_MISCOUNTED);
            }
        if (first && handles && mqt_handle_at(handles, i) == mqt_abi.null_request) {
            call->claims[i] = NULL;
            discard(first);
        }
    }
}

static inline bool has_failed(int result, mqt_word flag)
{
    return result == 0 && flag && !mqt_int_at(flag, 0);
}

void mqt_waited_all(struct mqt_call *call, int result, mqt_word handles, mqt_word flag, mqt_word statuses)
{
    call->failed = has_failed(result, flag);
    mqt_lock();
    if (MQT_RARELY(result != 0))
        salvage(call, result, handles);
    if (result != 0 || call->failed)
        release_claims(call);
    else
        for (int i = 0; i < call->claim_count; i++)
            report(call, i, status_at(statuses, i));
    mqt_unlock();
}

void mqt_waited_any(struct mqt_call *call, int result, mqt_word handles, mqt_word flag, mqt_word index,
                    mqt_word status)
{
    call->failed = has_failed(result, flag);
    mqt_lock();
    if (MQT_RARELY(result != 0))
        salvage(call, result, handles);
    else if (!call->failed && call->claim_count)
        report(call, mqt_int_at(index, 0), status_at(status, 0));
    release_claims(call);
    mqt_unlock();
}

void mqt_waited_some(struct mqt_call *call, int result, mqt_word handles, mqt_word count, mqt_word indices,
                     mqt_word statuses)
{
    call->failed = call->polling && has_failed(result, count);
    mqt_lock();
    if (MQT_RARELY(result != 0))
        salvage(call, result, handles);
    else
        for (int i = 0; call->claim_count && i < mqt_int_at(count, 0); i++)
            report(call, mqt_int_at(indices, i), status_at(statuses, i));
    release_claims(call);
    mqt_unlock();
}

mqt_word mqt_peek(struct mqt_call *call, mqt_word request, mqt_word status)
{
    mqt_result handle = {.pointer = request};
    if (mqt_abi.integer_handles)
        handle.integer = (uint32_t)request;
    return mqt_wait(call, true, 1, (mqt_word)&handle, 1, status);
}

void mqt_peeked(struct mqt_call *call, int result, mqt_word flag, mqt_word status)
{
    call->failed = has_failed(result, flag);
    mqt_lock();
    if (MQT_RARELY(result != 0))
        salvage(call, result, 0);
    else if (!call->failed && call->claim_count)
        complete(call->claims[0], status_at(status, 0));
    release_claims(call);
    mqt_unlock();
}
