#include "recover.h"
#include <string.h>

enum { MAX_DEPTH = 8, MAX_STEPS = 256 };

struct solver {
    struct mqa_module module;
    struct mqa_site site;
    const struct mqa_frame *frame;
    bool reads_shared;
    int steps;
};

static bool solve(struct solver *solver, struct mqa_value value, bool whole, int depth,
                  struct mqa_found *found);

static bool add_place(struct mqa_found *found, struct mqa_place place)
{
    if (found->place_count == MQA_MAX_PLACES)
        return false;
    found->places[found->place_count++] = place;
    return true;
}

static bool holds(struct mqa_value content, uint32_t symbol, bool whole)
{
    return content.symbol == symbol && (!whole || content.width == WHOLE);
}

static bool from_register(const struct solver *solver, uint32_t symbol, bool whole, struct mqa_found *found)
{
    const struct mqa_processor *processor = solver->site.machine.processor;
    for (int i = processor->saved_count - 1; i >= 0; i--) {
        if (processor->saved[i] == NO_REGISTER || solver->frame->lost & BIT(i))
            continue;
        struct mqa_value content = solver->site.machine.state.registers[processor->saved[i]];
        if (holds(content, symbol, whole)) {
            found->number = solver->frame->saved[i] - content.offset;
            return true;
        }
    }
    return false;
}

/* NOLINTBEGIN(misc-no-recursion): MAX_DEPTH bounds it. */
static bool from_cell(struct solver *solver, const struct mqa_cell *cell, int depth, struct mqa_found *found)
{
    uint64_t content = 0;
    if (cell->is_pushed || !solve(solver, cell->address, true, depth, found))
        return false;
    struct mqa_place place = {found->number, cell->size,
                              !mqa_is_private(&solver->site.machine.state, cell->address, cell->size)};
    bool is_constant = mqa_is_constant(&solver->module, place.address);
    if (!is_constant && ((place.is_shared && !solver->reads_shared) || !add_place(found, place)))
        return false;
    if (!mqa_read(solver->module.memory, place.address, cell->size, &content))
        return false;
    found->number = content - cell->content.offset;
    return true;
}

static bool apply(const struct mqa_formula *formula, uint64_t left, uint64_t right, uint64_t *result)
{
    if (formula->action == DO_ADD)
        *result = left + right;
    else if (formula->action == DO_SUBTRACT)
        *result = left - right;
    else if (formula->action == DO_MULTIPLY)
        *result = left * right;
    else if (formula->action == DO_AND)
        *result = left & right;
    else if (formula->action == DO_OR)
        *result = left | right;
    else if (formula->action == DO_XOR)
        *result = left ^ right;
    else if (formula->action == DO_SHIFT_LEFT)
        *result = left << (right % (8 * (uint64_t)formula->size));
    else if (formula->action == DO_DIVIDE && (int32_t)right > 0)
        *result = (uint32_t)((int32_t)left % (int32_t)right);
    else if (formula->action == DO_QUOTIENT && (int32_t)right > 0)
        *result = (uint32_t)((int32_t)left / (int32_t)right);
    else
        return false;
    return true;
}

static bool from_formula(struct solver *solver, uint32_t symbol, bool whole, int depth,
                         struct mqa_found *found)
{
    const struct mqa_formula *formula = mqa_formula_of(&solver->site.machine, symbol);
    struct mqa_found right;
    if (!formula || (whole && formula->size != 8) || !solve(solver, formula->left, whole, depth, found) ||
        !solve(solver, formula->right, whole, depth, &right))
        return false;
    for (int i = 0; i < right.place_count; i++)
        if (!add_place(found, right.places[i]))
            return false;
    return apply(formula, found->number, right.number, &found->number);
}

static bool solve_symbol(struct solver *solver, uint32_t symbol, bool whole, int depth,
                         struct mqa_found *found)
{
    const struct mqa_state *state = &solver->site.machine.state;
    found->place_count = 0;
    found->number = symbol == SYMBOL_MODULE ? solver->module.bias : 0;
    if (symbol <= SYMBOL_MODULE || from_register(solver, symbol, whole, found))
        return true;
    for (const struct mqa_cell *cell = state->cells; cell < state->cells + state->cell_count; cell++)
        if (holds(cell->content, symbol, whole) && from_cell(solver, cell, depth, found))
            return true;
    return from_formula(solver, symbol, whole, depth, found);
}

/* Unless `whole` is asked for, only the lower half of the result is right. */
static bool solve(struct solver *solver, struct mqa_value value, bool whole, int depth,
                  struct mqa_found *found)
{
    if (depth == MAX_DEPTH || ++solver->steps > MAX_STEPS || (whole && value.width == LOWER_HALF) ||
        !solve_symbol(solver, value.symbol, whole && value.width == WHOLE, depth + 1, found))
        return false;
    found->number += value.offset;
    if (value.width == SIGN_EXTENDED)
        found->number = (uint64_t)(int64_t)(int32_t)found->number;
    else if (value.width != WHOLE || !whole)
        found->number = (uint32_t)found->number;
    return true;
}
/* NOLINTEND(misc-no-recursion) */

/* A copy that only this frame can reach comes before one that others can. */
static struct mqa_found find(struct solver *solver, struct mqa_value value, bool may_read_shared)
{
    struct mqa_found found;
    for (int shared = 0; shared <= may_read_shared; shared++)
        for (int whole = 1; whole >= 0; whole--) {
            solver->reads_shared = shared;
            solver->steps = 0;
            if (solve(solver, value, whole, 0, &found)) {
                found.is_known = true;
                found.is_whole = whole;
                return found;
            }
        }
    return (struct mqa_found){0};
}

static uint64_t called_function(struct solver *solver)
{
    struct mqa_found target = find(solver, solver->site.target, true);
    return target.is_whole ? mqa_behind_stub(&solver->module, target.number) : 0;
}

static bool find_return_address(const struct mqa_memory *memory, const struct mqa_frame *frame,
                                uint64_t *address)
{
    int top = memory->processor->saved_count - 1;
    if (frame->lost & BIT(top))
        return false;
    if (memory->processor->pushes)
        return mqa_read(memory, frame->saved[top] - sizeof *address, sizeof *address, address);
    *address = frame->saved[top - 1];
    return !(frame->lost & BIT(top - 1));
}

/* `entry` is 0 for the start of the function that the frame is in. */
static bool prepare(struct solver *solver, const struct mqa_memory *memory, uint64_t entry,
                    const struct mqa_frame *frame, unsigned choices)
{
    struct mqa_function function;
    uint64_t return_address = frame->program_counter;
    solver->frame = frame;
    if (frame->program_counter)
        choices |= MQA_INTERRUPTED;
    else if (!find_return_address(memory, frame, &return_address))
        return false;
    uint64_t inside = entry ? entry : return_address - 1;
    return mqa_find_module(memory, inside, &solver->module) && mqa_is_code(&solver->module, return_address) &&
           mqa_find_function(&solver->module, inside, &function) && (!entry || function.start == entry) &&
           mqa_analyse(&solver->module, &function, return_address, choices, &solver->site);
}

bool mqa_from_caller(const struct mqa_memory *memory, const struct mqa_frame *frame, unsigned wanted,
                     unsigned choices, struct mqa_call *call)
{
    struct solver solver;
    struct mqa_machine *machine = &solver.site.machine;
    memset(call, 0, sizeof *call);
    if (!prepare(&solver, memory, 0, frame, choices))
        return false;
    call->target = called_function(&solver);
    int in_registers = memory->processor->argument_register_count;
    for (int words = 1; in_registers + words <= MQA_ARGUMENTS; words++)
        if (wanted & BIT(in_registers + words - 1))
            mqa_disown_stack_arguments(machine, (uint64_t)words);
    for (int i = 0; i < MQA_ARGUMENTS; i++) {
        if (!(wanted & BIT(i)))
            continue;
        struct mqa_value argument = mqa_argument(machine, i);
        call->arguments[i] = find(&solver, argument, true);
        if (!(choices & MQA_BY_REFERENCE))
            continue;
        if (argument.width == ZERO_EXTENDED || argument.width == SIGN_EXTENDED)
            continue;
        call->integers[i] = find(&solver, mqa_load(machine, argument, 4), true);
    }
    return true;
}

/* Rewrites a value in terms of the next function's arguments, if it is passed on. */
static bool pass_on(struct mqa_machine *machine, struct mqa_value *value)
{
    for (int whole = 1; whole >= 0; whole--)
        for (uint32_t i = 0; i < MQA_ARGUMENTS; i++) {
            struct mqa_value passed = mqa_argument(machine, (int)i);
            if (holds(passed, value->symbol, whole)) {
                value->symbol = SYMBOL_ARGUMENT + i;
                value->offset -= passed.offset;
                value->width = whole ? value->width : LOWER_HALF;
                return true;
            }
        }
    return false;
}

bool mqa_from_callee(const struct mqa_memory *memory, uint64_t entry, const struct mqa_frame *frames,
                     size_t frame_count, unsigned wanted, unsigned choices, struct mqa_call *call)
{
    struct solver solver;
    struct mqa_value sought[MQA_ARGUMENTS];
    memset(call, 0, sizeof *call);
    for (uint32_t i = 0; i < MQA_ARGUMENTS; i++)
        sought[i] = mqa_sum(SYMBOL_ARGUMENT + i, 0);
    for (size_t depth = 0; depth < frame_count && wanted && entry; depth++) {
        if (!prepare(&solver, memory, entry, &frames[depth], choices | MQA_TRUST_FRAME | MQA_FOLLOW_JUMPS))
            return depth > 0;
        mqa_disown_argument_area(&solver.site.machine);
        for (int i = 0; i < MQA_ARGUMENTS; i++) {
            if (!(wanted & BIT(i)))
                continue;
            call->arguments[i] = find(&solver, sought[i], false);
            if (call->arguments[i].is_known || !pass_on(&solver.site.machine, &sought[i]))
                wanted &= ~BIT(i);
        }
        entry = wanted ? called_function(&solver) : 0;
    }
    return true;
}
