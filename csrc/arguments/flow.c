#include "flow.h"
#include "listing.h"
#include <stdlib.h>
#include <string.h>

/* A join costs about as much as this many instructions. The budget is a few tenths of a second. */
enum { JOIN_COST = 16, BUDGET = 1 << 23, MAX_BLOCKS = 1 << 15, CACHE_SIZE = 128 };

struct block {
    struct mqa_state state; /* At its start. */
    bool is_pending;
};

struct flow {
    const struct mqa_listing *listing;
    struct block **blocks; /* By the index of the first instruction. Null until one is reached. */
    struct mqa_machine machine;
    struct mqa_state at_tables; /* What holds at all computed jumps. */
    bool has_reached_tables, failed;
    long budget, block_count, first_pending;
};

static void reach(struct flow *flow, long index, const struct mqa_state *state)
{
    if (index == MQA_NOWHERE)
        return;
    struct block *block = flow->blocks[index];
    bool is_new = !block;
    flow->budget -= JOIN_COST;
    if (is_new) {
        block = flow->blocks[index] = flow->block_count++ < MAX_BLOCKS ? malloc(sizeof *block) : NULL;
        if (!block) {
            flow->failed = true;
            return;
        }
        block->state = *state;
    }
    if (mqa_join(&block->state, state) || is_new) {
        block->is_pending = true;
        if (index < flow->first_pending)
            flow->first_pending = index;
    }
}

static void reach_tables(struct flow *flow, const struct mqa_state *state)
{
    const struct mqa_listing *listing = flow->listing;
    struct mqa_value top = state->registers[STACK_POINTER];
    if (top.symbol == SYMBOL_STACK && !top.offset && !listing->has_tables)
        return; /* With the frame gone, it is the function's last call. */
    flow->failed = flow->failed || !listing->has_tables;
    if (!flow->has_reached_tables)
        flow->at_tables = *state;
    if (!mqa_join(&flow->at_tables, state) && flow->has_reached_tables)
        return;
    flow->has_reached_tables = true;
    flow->budget -= listing->count / JOIN_COST;
    for (long i = 0; i < listing->count; i++)
        if (listing->marks[i] & IN_TABLE)
            reach(flow, i, &flow->at_tables);
}

static void run_block(struct flow *flow, long index)
{
    const struct mqa_listing *listing = flow->listing;
    const struct mqa_state *state = &flow->machine.state;
    mqa_start_block(&flow->machine, &flow->blocks[index]->state);
    flow->blocks[index]->is_pending = false;
    for (;; index++) {
        flow->budget--;
        mqa_execute(&flow->machine, &listing->instructions[index]);
        if ((listing->marks[index] & IS_DEAD_END) || (listing->marks[index + 1] & STARTS_BLOCK))
            break;
    }
    const struct mqa_instruction *last = &listing->instructions[index];
    if (mqa_is_direct_jump(last))
        reach(flow, mqa_index_of(listing, last->from.number), state);
    else if (mqa_is_computed_jump(last))
        reach_tables(flow, state);
    if (last->action != DO_JUMP && last->action != DO_STOP && !(listing->marks[index] & IS_DEAD_END))
        reach(flow, index + 1, state);
}

/* In sweeps, since most jumps lead forwards. */
static void settle(struct flow *flow)
{
    long count = flow->listing->count;
    while (flow->first_pending < count && !flow->failed) {
        long start = flow->first_pending;
        flow->first_pending = count;
        flow->budget -= count / JOIN_COST;
        for (long i = start; i < count && !flow->failed; i++) {
            if (flow->blocks[i] && flow->blocks[i]->is_pending)
                run_block(flow, i);
            flow->failed = flow->failed || flow->budget < 0;
        }
    }
}

/* Code that nothing is seen to lead to is taken to be reached somehow, with nothing known. */
static void run_function(struct flow *flow)
{
    const struct mqa_listing *listing = flow->listing;
    struct mqa_state state;
    mqa_state_on_entry(&state, flow->machine.processor);
    reach(flow, 0, &state);
    mqa_state_unknown(&state, flow->machine.processor);
    for (long i = 0; i < listing->count; i++)
        if (listing->marks[i] & IS_HANDLER)
            reach(flow, i, &state);
    settle(flow);
    bool is_reached = true;
    for (long i = 0; i < listing->count && !flow->failed; i++) {
        if (listing->marks[i] & STARTS_BLOCK)
            is_reached = flow->blocks[i] != NULL;
        if (is_reached || listing->instructions[i].action == DO_PADDING)
            continue;
        long start = i;
        while (!(listing->marks[start] & STARTS_BLOCK))
            start--;
        reach(flow, start, &state);
        settle(flow);
        is_reached = true;
    }
}

static long call_before(const struct mqa_listing *listing, uint64_t return_address)
{
    for (long i = 0; i < listing->count; i++) {
        const struct mqa_instruction *instruction = &listing->instructions[i];
        if (instruction->action == DO_CALL && instruction->address + instruction->length == return_address)
            return i;
    }
    return MQA_NOWHERE;
}

static bool run_to_call(struct flow *flow, long call, struct mqa_site *site)
{
    const struct mqa_listing *listing = flow->listing;
    const struct mqa_operand *target = &listing->instructions[call].from;
    long index = call;
    while (!(listing->marks[index] & STARTS_BLOCK))
        index--;
    if (!flow->blocks[index])
        return false;
    mqa_start_block(&flow->machine, &flow->blocks[index]->state);
    for (; index < call; index++)
        mqa_execute(&flow->machine, &listing->instructions[index]);
    site->target = target->kind == IS_NUMBER ? mqa_sum(SYMBOL_MODULE, target->number)
                                             : mqa_fetch(&flow->machine, target);
    site->machine = flow->machine;
    return true;
}

static bool analyse(const struct mqa_module *module, const struct mqa_function *function,
                    uint64_t return_address, unsigned choices, struct mqa_site *site)
{
    struct mqa_listing listing;
    struct flow flow = {.listing = &listing, .budget = BUDGET};
    flow.machine.processor = module->memory->processor;
    flow.machine.trusts_frame = choices & MQA_TRUST_FRAME;
    bool is_listed = mqa_list(&listing, module, function, choices & MQA_FOLLOW_JUMPS);
    long (*find)(const struct mqa_listing *, uint64_t) =
        choices & MQA_INTERRUPTED ? mqa_index_of : call_before;
    long call = is_listed ? find(&listing, return_address - module->bias) : MQA_NOWHERE;
    if (call != MQA_NOWHERE)
        flow.blocks = calloc((size_t)listing.count, sizeof(struct block *));
    if (flow.blocks && flow.machine.trusts_frame) /* Only the way from the entry is long enough to need it. */
        mqa_mark_final_calls(&listing);
    if (flow.blocks)
        run_function(&flow);
    bool is_found = flow.blocks && !flow.failed && run_to_call(&flow, call, site);
    for (long i = 0; flow.blocks && i < listing.count; i++)
        free(flow.blocks[i]);
    free((void *)flow.blocks);
    mqa_free_listing(&listing);
    return is_found;
}

static uint64_t hashed(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + at, size - at < sizeof word ? size - at : sizeof word);
        hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
        hash ^= hash >> 32;
    }
    return hash;
}

/* Not every file has a build id, so a build is told by its segments and the function's bytes. 0 on failure.
 */
static uint64_t key_of(const struct mqa_module *module, const struct mqa_function *function,
                       uint64_t return_address, unsigned choices)
{
    const uint64_t place[] = {function->start - module->bias, return_address - module->bias, choices};
    uint64_t key = 0;
    void *bytes = function->size <= MQA_MAX_READ ? malloc(function->size) : NULL;
    if (bytes && mqa_read(module->memory, function->start, function->size, bytes)) {
        key = hashed(1, place, sizeof place);
        key = hashed(key, module->segments, module->segment_count * sizeof *module->segments);
        key = hashed(key, bytes, function->size);
    }
    free(bytes);
    return key;
}

bool mqa_analyse(const struct mqa_module *module, const struct mqa_function *function,
                 uint64_t return_address, unsigned choices, struct mqa_site *site)
{
    /* The latest results, for as long as this process lasts. */
    static struct result {
        uint64_t key;
        bool is_found;
        struct mqa_site site;
    } cache[CACHE_SIZE];
    static size_t result_count;
    if (function->is_fragment) /* Its function may jump to any place in it. */
        return false;
    uint64_t key = choices & MQA_USE_CACHE ? key_of(module, function, return_address, choices) : 0;
    if (!key)
        return analyse(module, function, return_address, choices, site);
    struct result *result = NULL;
    for (size_t i = 0; i < result_count && i < CACHE_SIZE; i++)
        if (cache[i].key == key)
            result = &cache[i];
    if (!result) {
        result = &cache[result_count++ % CACHE_SIZE];
        result->key = key;
        result->is_found = analyse(module, function, return_address, choices, &result->site);
    }
    *site = result->site;
    return result->is_found;
}
