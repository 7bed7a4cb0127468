#include "expression.h"
#include <dwarf.h>
#include <string.h>

#define STACK_DEPTH 16

bool mq_load(struct mq_state *state, uint64_t address, uint64_t *value)
{
    uint64_t offset = address % MQ_PAGE;
    if (offset > MQ_PAGE - sizeof *value)
        return mq_process_recall(state->process, address, sizeof *value, value);
    if (state->page_address != address - offset || !state->page_address)
        state->page_address =
            mq_process_recall(state->process, address - offset, MQ_PAGE, state->page) ? address - offset : 0;
    memcpy(value, state->page + offset, sizeof *value);
    return state->page_address != 0;
}

static bool from_register(const struct mq_state *state, uint64_t number, uint64_t offset, uint64_t *value)
{
    if (number >= MQ_REGISTERS || state->unusable >> number & 1U)
        return false;
    *value = state->registers[number] + offset;
    return true;
}

static bool push(const struct mq_state *state, const Dwarf_Op *op, uint64_t *value)
{
    if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
        return from_register(state, op->atom - DW_OP_breg0, op->number, value);
    if (op->atom >= DW_OP_reg0 && op->atom <= DW_OP_reg31)
        return from_register(state, op->atom - DW_OP_reg0, 0, value);
    if (op->atom == DW_OP_bregx || op->atom == DW_OP_regx)
        return from_register(state, op->number, op->atom == DW_OP_bregx ? op->number2 : 0, value);
    if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
        *value = op->atom - DW_OP_lit0;
    else if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts)
        *value = op->number;
    else if (op->atom == DW_OP_call_frame_cfa)
        *value = state->cfa;
    else if (op->atom == DW_OP_fbreg && state->frame_base)
        *value = state->frame_base + op->number;
    else if (op->atom == DW_OP_push_object_address)
        *value = state->object;
    else if (op->atom == DW_OP_addr)
        *value = state->bias + op->number;
    else
        return false;
    return true;
}

static bool combine(uint8_t atom, uint64_t *left, uint64_t right)
{
    if (atom == DW_OP_plus)
        *left += right;
    else if (atom == DW_OP_minus)
        *left -= right;
    else if (atom == DW_OP_mul)
        *left *= right;
    else if (atom == DW_OP_and)
        *left &= right;
    else if (atom == DW_OP_ge)
        *left = (int64_t)*left >= (int64_t)right;
    else if (atom == DW_OP_ne)
        *left = *left != right;
    else if (atom == DW_OP_shl)
        *left <<= right % 64;
    else
        return false;
    return true;
}

bool mq_yields_value(const Dwarf_Op *ops, size_t count)
{
    uint8_t last = count ? ops[count - 1].atom : 0;
    return last == DW_OP_stack_value || last == DW_OP_regx || (last >= DW_OP_reg0 && last <= DW_OP_reg31);
}

/* The operations that compilers, linkers (for the PLT) and signal trampolines commonly use. */
bool mq_evaluate(struct mq_state *state, const Dwarf_Op *ops, size_t count, bool is_location,
                 uint64_t *result)
{
    uint64_t stack[STACK_DEPTH] = {0};
    int top = -1;
    for (const Dwarf_Op *op = ops; op < ops + count; op++) {
        if (op->atom == DW_OP_stack_value)
            continue;
        if (top + 1 < STACK_DEPTH && push(state, op, &stack[top + 1]))
            top++;
        else if (top >= 0 && top + 1 < STACK_DEPTH && op->atom == DW_OP_dup)
            top++, stack[top] = stack[top - 1];
        else if (top >= 0 && op->atom == DW_OP_plus_uconst)
            stack[top] += op->number;
        else if (top >= 1 && combine(op->atom, &stack[top - 1], stack[top]))
            top--;
        else if (top < 0 || op->atom != DW_OP_deref || !mq_load(state, stack[top], &stack[top]))
            return false;
    }
    if (top < 0)
        return false;
    *result = stack[top];
    return !is_location || mq_yields_value(ops, count) || mq_load(state, stack[top], result);
}
