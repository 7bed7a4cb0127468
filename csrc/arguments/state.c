#include "state.h"
#include <string.h>

/* A symbol of the joined state. It stands for one sum on each of the two ways in. */
struct pairing {
    struct mqa_value first, second;
};

struct pairings {
    struct pairing items[MAX_REGISTERS + MQA_MAX_CELLS];
    uint32_t count;
};

void mqa_state_unknown(struct mqa_state *state, const struct mqa_processor *processor)
{
    memset(state, 0, sizeof *state);
    for (uint32_t i = 0; i < (uint32_t)processor->register_count; i++)
        state->registers[i] = mqa_sum(SYMBOL_LOCAL + i, 0);
    state->shared_locals = INT64_MIN;
}

void mqa_state_on_entry(struct mqa_state *state, const struct mqa_processor *processor)
{
    mqa_state_unknown(state, processor);
    state->registers[STACK_POINTER] = mqa_sum(SYMBOL_STACK, 0);
    state->shared_locals = 0;
    state->shared_arguments = INT64_MAX;
    for (uint32_t i = 0; i < MQA_ARGUMENTS; i++) {
        struct mqa_value argument = mqa_sum(SYMBOL_ARGUMENT + i, 0);
        if (i < (uint32_t)processor->argument_register_count) {
            state->registers[processor->argument_registers[i]] = argument;
        } else {
            struct mqa_value address = mqa_sum(SYMBOL_STACK, 8 * (state->cell_count + processor->pushes));
            state->cells[state->cell_count++] = (struct mqa_cell){address, argument, 8, false};
        }
    }
}

bool mqa_is_private(const struct mqa_state *state, struct mqa_value address, uint32_t size)
{
    int64_t offset = (int64_t)address.offset;
    if (address.symbol != SYMBOL_STACK || offset > INT32_MAX)
        return false;
    return offset + size <= (offset < 0 ? state->shared_locals : state->shared_arguments);
}

static bool find_pairing(const struct pairings *pairings, struct mqa_value first, struct mqa_value second,
                         struct mqa_value *joined)
{
    *joined = first;
    if (first.width != second.width)
        joined->width = LOWER_HALF;
    if (first.symbol < SYMBOL_LOCAL && first.symbol == second.symbol && first.offset == second.offset)
        return true;
    for (uint32_t i = 0; i < pairings->count; i++) {
        const struct pairing *known = &pairings->items[i];
        if (known->first.symbol == first.symbol && known->second.symbol == second.symbol &&
            first.offset - known->first.offset == second.offset - known->second.offset) {
            joined->symbol = SYMBOL_LOCAL + i;
            joined->offset = first.offset - known->first.offset;
            return true;
        }
    }
    return false;
}

static struct mqa_value join_values(struct pairings *pairings, struct mqa_value first,
                                    struct mqa_value second)
{
    struct mqa_value joined;
    if (!find_pairing(pairings, first, second, &joined)) {
        joined.symbol = SYMBOL_LOCAL + pairings->count;
        joined.offset = 0;
        pairings->items[pairings->count++] = (struct pairing){first, second};
    }
    return joined;
}

static void join_cell(struct pairings *pairings, const struct mqa_cell *cell, const struct mqa_state *other,
                      struct mqa_state *joined)
{
    for (const struct mqa_cell *twin = other->cells; twin < other->cells + other->cell_count; twin++) {
        struct mqa_value address;
        bool is_fixed = cell->address.symbol < SYMBOL_LOCAL;
        if (twin->size != cell->size || (is_fixed && twin->address.offset != cell->address.offset) ||
            !find_pairing(pairings, cell->address, twin->address, &address))
            continue;
        struct mqa_value content = join_values(pairings, cell->content, twin->content);
        joined->cells[joined->cell_count++] =
            (struct mqa_cell){address, content, cell->size, cell->is_pushed || twin->is_pushed};
        return;
    }
}

static int64_t lower(int64_t first, int64_t second)
{
    return first < second ? first : second;
}

bool mqa_join(struct mqa_state *state, const struct mqa_state *other)
{
    struct pairings pairings;
    struct mqa_state joined;
    pairings.count = 0;
    memset(&joined, 0, sizeof joined);
    joined.shared_locals = lower(state->shared_locals, other->shared_locals);
    joined.shared_arguments = lower(state->shared_arguments, other->shared_arguments);
    for (int i = 0; i < MAX_REGISTERS; i++)
        joined.registers[i] = join_values(&pairings, state->registers[i], other->registers[i]);
    for (uint64_t i = 0; i < state->cell_count; i++)
        join_cell(&pairings, &state->cells[i], other, &joined);
    bool changed = memcmp(state, &joined, sizeof joined) != 0;
    *state = joined;
    return changed;
}
