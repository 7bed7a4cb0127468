#include "execute.h"
#include <string.h>

#define SAVED_FRAME_POINTER ((uint64_t)-8)

void mqa_start_block(struct mqa_machine *machine, const struct mqa_state *state)
{
    machine->state = *state;
    machine->formula_count = 0;
    machine->next_symbol = SYMBOL_FRESH;
}

static struct mqa_value fresh(struct mqa_machine *machine)
{
    return mqa_sum(machine->next_symbol++, 0);
}

static struct mqa_value constant(uint64_t number)
{
    return mqa_sum(SYMBOL_ZERO, number);
}

static bool is_constant(struct mqa_value value)
{
    return value.symbol == SYMBOL_ZERO && value.width == WHOLE;
}

static struct mqa_value narrowed(struct mqa_value value, enum mqa_width width)
{
    if (value.symbol == SYMBOL_ZERO && width == ZERO_EXTENDED)
        return constant((uint32_t)value.offset);
    if (value.symbol == SYMBOL_ZERO && width == SIGN_EXTENDED)
        return constant((uint64_t)(int64_t)(int32_t)value.offset);
    value.width = width;
    return value;
}

/* From now on, other code may have this value. */
static void share(struct mqa_state *state, struct mqa_value value)
{
    int64_t offset = (int64_t)value.offset;
    int64_t *lowest = offset < 0 ? &state->shared_locals : &state->shared_arguments;
    if (value.symbol == SYMBOL_STACK && offset < *lowest)
        *lowest = offset;
}

const struct mqa_formula *mqa_formula_of(const struct mqa_machine *machine, uint32_t symbol)
{
    for (uint32_t i = 0; i < machine->formula_count && i < MQA_MAX_FORMULAS; i++)
        if (machine->formulas[i].symbol == symbol)
            return &machine->formulas[i];
    return NULL;
}

static struct mqa_value compute(struct mqa_machine *machine, enum mqa_action action, struct mqa_value left,
                                struct mqa_value right, uint32_t size)
{
    if (action == DO_ADD && is_constant(left) && (size == 4 || right.width == WHOLE)) {
        right.offset += left.offset;
        return right;
    }
    if ((action == DO_ADD || action == DO_SUBTRACT) && is_constant(right) &&
        (size == 4 || left.width == WHOLE)) {
        left.offset += action == DO_ADD ? right.offset : -right.offset;
        return left;
    }
    if (action == DO_OR && is_constant(right) && right.offset == (size == 4 ? UINT32_MAX : UINT64_MAX))
        return right;
    if (action == DO_OR && is_constant(left) && is_constant(right))
        return constant(left.offset | right.offset);
    if (action == DO_AND && is_constant(left) && is_constant(right))
        return constant(left.offset & right.offset);
    share(&machine->state, left);
    share(&machine->state, right);
    struct mqa_value result = fresh(machine);
    machine->formulas[machine->formula_count++ % MQA_MAX_FORMULAS] =
        (struct mqa_formula){left, right, result.symbol, action, size};
    return result;
}

static struct mqa_value address_of(struct mqa_machine *machine, const struct mqa_operand *operand,
                                   uint32_t size)
{
    const struct mqa_value *registers = machine->state.registers;
    if (!operand->size)
        return fresh(machine);
    struct mqa_value address =
        mqa_sum(operand->base == MODULE_BASE ? SYMBOL_MODULE : SYMBOL_ZERO, operand->number);
    if (operand->base < MAX_REGISTERS)
        address = compute(machine, DO_ADD, registers[operand->base], address, size);
    if (operand->index < MAX_REGISTERS) {
        struct mqa_value index = registers[operand->index];
        if (operand->scale > 1)
            index = compute(machine, DO_MULTIPLY, index, constant(operand->scale), size);
        address = compute(machine, DO_ADD, address, index, size);
    }
    return address;
}

static bool holds_argument(const struct mqa_cell *cell)
{
    return cell->content.symbol >= SYMBOL_ARGUMENT && cell->content.symbol < SYMBOL_LOCAL;
}

static void add_cell(struct mqa_state *state, struct mqa_cell cell)
{
    if (state->cell_count == MQA_MAX_CELLS) {
        size_t oldest = 0;
        while (oldest < MQA_MAX_CELLS / 2 && holds_argument(&state->cells[oldest]))
            oldest++;
        state->cell_count--;
        memmove(&state->cells[oldest], &state->cells[oldest + 1], (state->cell_count - oldest) * sizeof cell);
    }
    state->cells[state->cell_count++] = cell;
}

struct mqa_value mqa_load(struct mqa_machine *machine, struct mqa_value address, uint32_t size)
{
    struct mqa_state *state = &machine->state;
    if (address.width != WHOLE || (size != 4 && size != 8))
        return fresh(machine);
    for (const struct mqa_cell *cell = state->cells; cell < state->cells + state->cell_count; cell++)
        if (cell->address.symbol == address.symbol && cell->address.offset == address.offset &&
            cell->size >= size)
            return cell->content;
    struct mqa_value content = fresh(machine);
    add_cell(state,
             (struct mqa_cell){address, size == 4 ? narrowed(content, LOWER_HALF) : content, size, false});
    return content;
}

struct mqa_value mqa_fetch(struct mqa_machine *machine, const struct mqa_operand *operand)
{
    if (operand->kind == IS_NUMBER)
        return constant(operand->number);
    if (operand->kind == IS_REGISTER && operand->size >= 4)
        return machine->state.registers[operand->base];
    if (operand->kind == IS_MEMORY)
        return mqa_load(machine, address_of(machine, operand, 8), operand->size);
    return fresh(machine);
}

struct mqa_value mqa_argument(struct mqa_machine *machine, int position)
{
    const struct mqa_processor *processor = machine->processor;
    if (position < processor->argument_register_count)
        return machine->state.registers[processor->argument_registers[position]];
    const struct mqa_state *state = &machine->state;
    struct mqa_value address = state->registers[STACK_POINTER];
    address.offset += 8 * (uint64_t)(position - processor->argument_register_count);
    for (const struct mqa_cell *cell = state->cells; cell < state->cells + state->cell_count; cell++)
        if (cell->address.symbol == address.symbol && cell->address.offset == address.offset)
            return cell->content;
    return fresh(machine);
}

static bool is_out_of_reach(const struct mqa_machine *machine, struct mqa_value address, uint32_t size)
{
    return machine->trusts_frame && mqa_is_private(&machine->state, address, size);
}

static bool may_overlap(const struct mqa_machine *machine, const struct mqa_cell *cell,
                        const struct mqa_cell *written)
{
    struct mqa_value old = cell->address, new = written->address;
    if (old.symbol == new.symbol)
        return old.offset - new.offset < written->size || new.offset - old.offset < cell->size;
    bool is_frame_and_global = (old.symbol == SYMBOL_STACK && new.symbol <= SYMBOL_MODULE) ||
                               (new.symbol == SYMBOL_STACK &&old.symbol <= SYMBOL_MODULE);
    return !is_frame_and_global && !written->is_pushed && !is_out_of_reach(machine, old, cell->size) &&
           !mqa_is_private(&machine->state, new, written->size);
}

static void forget(struct mqa_machine *machine, const struct mqa_cell *written)
{
    struct mqa_state *state = &machine->state;
    uint64_t kept = 0;
    for (uint64_t i = 0; i < state->cell_count; i++)
        if (!may_overlap(machine, &state->cells[i], written))
            state->cells[kept++] = state->cells[i];
    state->cell_count = kept;
}

static void store(struct mqa_machine *machine, struct mqa_cell cell)
{
    if (cell.address.width != WHOLE)
        cell.address = fresh(machine);
    share(&machine->state, cell.content);
    forget(machine, &cell);
    if (cell.size == 4)
        cell.content = narrowed(cell.content, LOWER_HALF);
    if (cell.size == 4 || cell.size == 8)
        add_cell(&machine->state, cell);
}

/* Whether an address is where the function has saved its caller's frame pointer. */
static bool is_frame_record(const struct mqa_machine *machine, struct mqa_value address)
{
    const struct mqa_state *state = &machine->state;
    struct mqa_value outer = state->registers[machine->processor->frame_pointer];
    if (machine->processor->pushes)
        return address.offset == SAVED_FRAME_POINTER;
    for (const struct mqa_cell *cell = state->cells; cell < state->cells + state->cell_count; cell++)
        if (cell->address.symbol == address.symbol && cell->address.offset == address.offset)
            return cell->content.symbol == outer.symbol && outer.symbol >= SYMBOL_LOCAL;
    return false;
}

static void assign(struct mqa_machine *machine, const struct mqa_operand *operand, struct mqa_value value)
{
    if (operand->kind == IS_MEMORY) {
        store(machine, (struct mqa_cell){address_of(machine, operand, 8), value, operand->size, false});
    } else if (operand->kind == IS_REGISTER) {
        bool is_frame_pointer =
            operand->base == machine->processor->frame_pointer && is_frame_record(machine, value);
        if (operand->base != STACK_POINTER && !is_frame_pointer)
            share(&machine->state, value);
        machine->state.registers[operand->base] = operand->size == 4 ? narrowed(value, ZERO_EXTENDED) : value;
    }
}

static void spoil(struct mqa_machine *machine, uint64_t registers)
{
    for (int i = 0; i < machine->processor->register_count; i++)
        if (registers & BIT(i))
            machine->state.registers[i] = fresh(machine);
}

static void move_stack(struct mqa_machine *machine, int distance)
{
    struct mqa_value *top = &machine->state.registers[STACK_POINTER];
    *top = compute(machine, DO_ADD, *top, constant((uint64_t)(int64_t)distance), 8);
}

static struct mqa_value pop(struct mqa_machine *machine)
{
    struct mqa_value value = mqa_load(machine, machine->state.registers[STACK_POINTER], 8);
    move_stack(machine, 8);
    return value;
}

void mqa_disown_stack_arguments(struct mqa_machine *machine, uint64_t count)
{
    struct mqa_state *state = &machine->state;
    struct mqa_value top = state->registers[STACK_POINTER];
    for (struct mqa_cell *cell = state->cells; cell < state->cells + state->cell_count; cell++)
        if (cell->address.symbol == top.symbol && cell->address.offset - top.offset < 8 * count)
            cell->is_pushed = true;
}

/* They lie below the frame record. */
void mqa_disown_argument_area(struct mqa_machine *machine)
{
    enum { MOST_WORDS = 16 };
    struct mqa_value top = machine->state.registers[STACK_POINTER];
    struct mqa_value record = machine->state.registers[machine->processor->frame_pointer];
    uint64_t words = record.symbol == top.symbol ? (record.offset - top.offset) / 8 : MOST_WORDS;
    if (!machine->processor->pushes)
        mqa_disown_stack_arguments(machine, words < MOST_WORDS ? words : MOST_WORDS);
}

/* Other code runs, and may write wherever it can reach. */
static void run_other_code(struct mqa_machine *machine, uint64_t spoiled)
{
    struct mqa_state *state = &machine->state;
    struct mqa_value top = state->registers[STACK_POINTER];
    uint64_t kept = 0;
    for (uint64_t i = 0; i < state->cell_count; i++) {
        const struct mqa_cell *cell = &state->cells[i];
        bool is_below = top.symbol == SYMBOL_STACK && (int64_t)cell->address.offset < (int64_t)top.offset;
        if (is_out_of_reach(machine, cell->address, cell->size) && !cell->is_pushed && !is_below)
            state->cells[kept++] = *cell;
    }
    state->cell_count = kept;
    spoil(machine, spoiled);
}

static void do_other(struct mqa_machine *machine, const struct mqa_instruction *instruction)
{
    for (int i = 0; i < machine->processor->register_count; i++)
        if (instruction->used & BIT(i))
            share(&machine->state, machine->state.registers[i]);
    if (instruction->to.kind == IS_MEMORY)
        assign(machine, &instruction->to, fresh(machine));
    spoil(machine, instruction->spoiled);
}

static void do_arithmetic(struct mqa_machine *machine, const struct mqa_instruction *instruction)
{
    const struct mqa_operand *to = &instruction->to, *first = &instruction->left, *from = &instruction->from;
    bool is_with_itself =
        first->kind == IS_REGISTER && from->kind == IS_REGISTER && first->base == from->base;
    if (is_with_itself && (instruction->action == DO_XOR || instruction->action == DO_SUBTRACT)) {
        assign(machine, to, constant(0));
        return;
    }
    struct mqa_value left = mqa_fetch(machine, first), right = mqa_fetch(machine, from);
    if (instruction->action == DO_NEGATE)
        assign(machine, to, compute(machine, DO_SUBTRACT, constant(0), left, to->size));
    else
        assign(machine, to, compute(machine, instruction->action, left, right, to->size));
}

/* A neighbour's rank is often a remainder. */
static void do_division(struct mqa_machine *machine, const struct mqa_instruction *instruction)
{
    struct mqa_value *registers = machine->state.registers;
    struct mqa_value dividend = registers[RAX], divisor = mqa_fetch(machine, &instruction->from);
    const struct mqa_formula *upper = mqa_formula_of(machine, registers[RDX].symbol);
    bool is_plain = upper && upper->action == DO_SPREAD_SIGN && !registers[RDX].offset &&
                    upper->left.symbol == dividend.symbol && upper->left.offset == dividend.offset;
    spoil(machine, BIT(RAX) | BIT(RDX));
    if (is_plain)
        registers[RDX] = narrowed(compute(machine, DO_DIVIDE, dividend, divisor, 4), ZERO_EXTENDED);
}

void mqa_execute(struct mqa_machine *machine, const struct mqa_instruction *instruction)
{
    const struct mqa_operand *to = &instruction->to, *from = &instruction->from;
    struct mqa_value *registers = machine->state.registers, value;
    switch ((enum mqa_action)instruction->action) {
    case DO_PADDING:
    case DO_JUMP:
    case DO_STOP:
        break;
    case DO_BRANCH:
        spoil(machine, instruction->spoiled);
        break;
    case DO_OTHER:
        do_other(machine, instruction);
        break;
    case DO_UNKNOWN:
        do_other(machine, instruction);
        run_other_code(machine, 0);
        break;
    case DO_UNDECODED:
        machine->state.cell_count = 0;
        if (instruction->used)
            machine->state.shared_locals = INT64_MIN;
        spoil(machine, instruction->spoiled);
        break;
    case DO_CALL:
        mqa_disown_argument_area(machine);
        run_other_code(machine, ~machine->processor->callee_saved);
        break;
    case DO_MOVE:
        assign(machine, to, mqa_fetch(machine, from));
        break;
    case DO_SIGN_EXTEND:
        assign(machine, to, narrowed(mqa_fetch(machine, from), SIGN_EXTENDED));
        break;
    case DO_ADDRESS:
        assign(machine, to, address_of(machine, from, to->size));
        break;
    case DO_PUSH:
        value = mqa_fetch(machine, from);
        move_stack(machine, -8);
        store(machine, (struct mqa_cell){registers[STACK_POINTER], value, 8, true});
        break;
    case DO_POP:
        assign(machine, to, pop(machine));
        break;
    case DO_LEAVE:
        registers[STACK_POINTER] = registers[RBP];
        registers[RBP] = pop(machine);
        break;
    case DO_SPREAD_SIGN:
        registers[RDX] = compute(machine, DO_SPREAD_SIGN, registers[RAX], constant(0), 4);
        break;
    case DO_DIVIDE:
        do_division(machine, instruction);
        break;
    default:
        do_arithmetic(machine, instruction);
    }
}
