#include "unwind.h"
#include "instructions.h"
#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

bool mq_is_saved_at(Dwarf_Frame *frame, int number, uint64_t *offset)
{
    Dwarf_Op own[3], *ops;
    size_t count;
    if (dwarf_frame_register(frame, number, own, &ops, &count) != 0 || count != 2 ||
        ops[0].atom != DW_OP_call_frame_cfa || ops[1].atom != DW_OP_plus_uconst)
        return false;
    *offset = ops[1].number;
    return true;
}

/* Where the stack pointer is lost, or the rule needs the length of a vector register, the frame pointer will
 * do. It points to the place where the frame keeps its caller's, just below the return address. */
static bool find_cfa(struct mq_state *state, Dwarf_Frame *frame)
{
    Dwarf_Op *ops;
    size_t count;
    state->unusable = state->lost & ~MQ_BIT(MQ_PROGRAM_COUNTER);
    if (dwarf_frame_cfa(frame, &ops, &count) == 0 && mq_evaluate(state, ops, count, false, &state->cfa))
        return true;
    uint64_t base = state->registers[MQ_FRAME_POINTER], base_offset, return_offset;
    if (state->lost & MQ_BIT(MQ_FRAME_POINTER) || base < state->registers[MQ_STACK_POINTER] ||
        !mq_is_saved_at(frame, MQ_FRAME_POINTER, &base_offset) ||
        !mq_is_saved_at(frame, MQ_LINK_REGISTER, &return_offset) ||
        return_offset != base_offset + sizeof base)
        return false;
    state->cfa = base - base_offset;
    return true;
}

/* gcc's rules for an epilogue still name the slot of a register that has been restored from it. That slot is
 * below the stack pointer, where a running thread has since written other things. */
static bool was_popped(struct mq_state *state, const Dwarf_Op *ops, size_t count)
{
    uint64_t slot;
    return !mq_yields_value(ops, count) && !(state->lost & MQ_BIT(MQ_STACK_POINTER)) &&
           mq_evaluate(state, ops, count, false, &slot) && slot < state->registers[MQ_STACK_POINTER] &&
           state->registers[MQ_STACK_POINTER] - slot <= sizeof state->registers;
}

static bool step(struct mq_state *state, Dwarf_Frame *frame, bool is_interrupted)
{
    uint64_t caller[MQ_REGISTERS];
    if (!find_cfa(state, frame))
        return false;
    uint64_t lost = state->lost & ~MQ_BIT(MQ_STACK_POINTER);
    bool has_return_address = false;
    for (int number = 0; number < MQ_REGISTERS; number++) {
        Dwarf_Op own[3], *ops = own;
        size_t count = 0;
        caller[number] = number == MQ_STACK_POINTER ? state->cfa : state->registers[number];
        /* A register with no rule is one that the function leaves alone. */
        bool has_rule = dwarf_frame_register(frame, number, own, &ops, &count) == 0 && count;
        has_rule = has_rule && !(is_interrupted && was_popped(state, ops, count));
        bool restored = has_rule && mq_evaluate(state, ops, count, true, &caller[number]);
        if (has_rule)
            lost = restored ? lost & ~MQ_BIT(number) : lost | MQ_BIT(number);
        /* A function that has made no call yet may have left the return address in its register. libdw gives
         * null for a register that is unchanged, and `own` for one that is undefined. */
        if (number == MQ_LINK_REGISTER)
            has_return_address = restored || (is_interrupted && !ops && number != MQ_PROGRAM_COUNTER &&
                                              !(state->lost & MQ_BIT(number)));
    }
    caller[MQ_PROGRAM_COUNTER] = mq_unsigned_address(state, caller[MQ_LINK_REGISTER]);
    memcpy(state->registers, caller, sizeof caller);
    state->lost = lost;
    return has_return_address;
}

static bool is_found_by_stack_pointer(Dwarf_Frame *frame, uint64_t *offset)
{
    Dwarf_Op *ops;
    size_t count;
    if (dwarf_frame_cfa(frame, &ops, &count) != 0 || count != 1 || ops[0].atom != DW_OP_bregx)
        return false;
    *offset = ops[0].number2;
    return ops[0].number == MQ_STACK_POINTER;
}

/* Go back through a function's rows of call frame information, to those of its prologue: in the first the
 * frame is as the call left it, and in the last the frame pointer has been saved and is about to be set. */
static bool find_prologue(Dwarf_CFI *cfi, uint64_t address, uint64_t *entry, uint64_t *body)
{
    enum { MOST_ROWS = 512, CALL_BYTES = MQ_LINK_REGISTER == (int)MQ_PROGRAM_COUNTER ? sizeof address : 0 };
    *body = 0;
    for (int row = 0; row < MOST_ROWS; row++, address = *entry - 1) {
        Dwarf_Frame *frame = NULL;
        uint64_t end = 0, offset = 0;
        if (dwarf_cfi_addrframe(cfi, address, &frame) != 0)
            return false;
        dwarf_frame_info(frame, entry, &end, NULL);
        bool by_stack_pointer = is_found_by_stack_pointer(frame, &offset);
        free(frame);
        if (by_stack_pointer && offset == CALL_BYTES && *body)
            return true;
        if (by_stack_pointer && offset != CALL_BYTES && !*body)
            *body = end;
    }
    return false;
}

static size_t saved_besides_frame_pointer(Dwarf_Frame *frame)
{
    size_t count = 0;
    uint64_t offset;
    for (int i = 0; i < MQ_SAVED_COUNT; i++)
        count += mq_saved_registers[i] != MQ_FRAME_POINTER &&
                 mq_is_saved_at(frame, mq_saved_registers[i], &offset);
    return count;
}

/* A sleeping thread shows no frame pointer, and the C library's frames seldom save it. */
static void recover_frame_pointer(struct mq_state *state, const struct mq_module *module, Dwarf_Frame *frame,
                                  uint64_t address)
{
    uint64_t entry, body;
    if (!(state->lost & MQ_BIT(MQ_FRAME_POINTER)) || state->lost & MQ_BIT(MQ_STACK_POINTER) ||
        find_cfa(state, frame))
        return;
    if (find_prologue(module->image->cfi, address - module->bias, &entry, &body) &&
        mq_find_frame_pointer(state, entry + module->bias, body + module->bias,
                              saved_besides_frame_pointer(frame)))
        state->lost &= ~MQ_BIT(MQ_FRAME_POINTER);
}

static void describe(const struct mq_state *state, uint64_t address, const struct mq_module *module,
                     struct mq_frame *frame)
{
    const struct mq_process *process = state->process;
    uint64_t lost = state->lost & ~MQ_BIT(MQ_PROGRAM_COUNTER);
    *frame = (struct mq_frame){.address = address};
    frame->module = module ? (uint64_t)(module - process->modules) : process->module_count;
    for (int i = 0; i < MQ_SAVED_COUNT; i++) {
        frame->saved[i] = state->registers[mq_saved_registers[i]];
        frame->lost |= (uint32_t)(lost >> mq_saved_registers[i] & 1U) << i;
    }
}

size_t mq_unwind(const struct mq_process *process, const struct mq_thread *thread, struct mq_frame *frames,
                 size_t most)
{
    struct mq_state state = {.process = process, .lost = thread->lost};
    memcpy(state.registers, thread->registers, sizeof state.registers);
    size_t count = 0;
    /* The innermost frame, and one above a signal frame, has its next instruction for a return address. */
    bool next_is_interrupted = true;
    for (bool more = true; more && count < most && state.registers[MQ_PROGRAM_COUNTER];) {
        bool is_interrupted = next_is_interrupted;
        uint64_t address = state.registers[MQ_PROGRAM_COUNTER] - !is_interrupted;
        const struct mq_module *module = mq_process_module_at(process, address);
        Dwarf_CFI *cfi = module ? module->image->cfi : NULL;
        Dwarf_Frame *frame = NULL;
        if (!module && count)
            break;
        if (cfi && dwarf_cfi_addrframe(cfi, address - module->bias, &frame) == 0)
            recover_frame_pointer(&state, module, frame, address);
        describe(&state, address, module, &frames[count++]);
        if (mq_leave_signal_frame(&state, module)) {
            next_is_interrupted = true;
        } else if (frame) {
            dwarf_frame_info(frame, NULL, NULL, &next_is_interrupted);
            more = step(&state, frame, is_interrupted);
        } else {
            next_is_interrupted = false;
            more = mq_leave_bare_frame(&state, is_interrupted);
        }
        frames[count - 1].is_signal = next_is_interrupted;
        free(frame);
    }
    return count;
}

uint64_t mq_callee(const struct mq_process *process, uint64_t return_address)
{
    uint64_t slot = mq_slot_of_call(process, return_address), function = 0;
    return slot && mq_process_read(process, slot, sizeof function, &function) ? function : 0;
}
