#include "unwind.h"
#include "expression.h"
#include <stdlib.h>
#include <string.h>

static bool step(struct mq_state *state, Dwarf_Frame *frame)
{
    Dwarf_Op own[3], *ops;
    size_t count;
    uint64_t caller[MQ_REGISTERS];
    if (dwarf_frame_cfa(frame, &ops, &count) != 0 || !mq_evaluate(state, ops, count, false, &state->cfa))
        return false;
    uint32_t lost = state->lost;
    for (int number = 0; number < MQ_REGISTERS; number++) {
        caller[number] = number == MQ_STACK_POINTER ? state->cfa : state->registers[number];
        /* A register with no rule is one that the function leaves alone. */
        bool has_rule = dwarf_frame_register(frame, number, own, &ops, &count) == 0 && count;
        bool restored = has_rule && mq_evaluate(state, ops, count, true, &caller[number]);
        if (has_rule)
            lost = restored ? lost & ~(1U << number) : lost | 1U << number;
        if (!restored && number == MQ_PROGRAM_COUNTER)
            return false;
    }
    memcpy(state->registers, caller, sizeof caller);
    state->lost = lost;
    return true;
}

static bool step_by_frame_pointer(struct mq_state *state)
{
    uint64_t *registers = state->registers, base = registers[MQ_FRAME_POINTER];
    if (base < registers[MQ_STACK_POINTER])
        return false;
    registers[MQ_STACK_POINTER] = base + 16;
    state->lost = ~(1U << MQ_STACK_POINTER | 1U << MQ_FRAME_POINTER);
    return mq_load(state, base, &registers[MQ_FRAME_POINTER]) &&
           mq_load(state, base + 8, &registers[MQ_PROGRAM_COUNTER]);
}

static void describe(const struct mq_state *state, uint64_t address, const struct mq_module *module,
                     struct mq_frame *frame)
{
    const struct mq_process *process = state->process;
    *frame = (struct mq_frame){.address = address};
    frame->module = module ? (uint64_t)(module - process->modules) : process->module_count;
    for (int i = 0; i < MQ_SAVED_COUNT; i++) {
        frame->saved[i] = state->registers[mq_saved_registers[i]];
        frame->lost |= (state->lost >> mq_saved_registers[i] & 1U) << i;
    }
}

size_t mq_unwind(const struct mq_process *process, const struct mq_thread *thread, struct mq_frame *frames,
                 size_t most)
{
    struct mq_state state = {.process = process};
    memcpy(state.registers, thread->registers, sizeof state.registers);
    size_t count = 0;
    for (bool exact = true, more = true; more && count < most && state.registers[MQ_PROGRAM_COUNTER];) {
        uint64_t address = state.registers[MQ_PROGRAM_COUNTER] - !exact;
        const struct mq_module *module = mq_process_module_at(process, address);
        Dwarf_CFI *cfi = module ? module->image->cfi : NULL;
        Dwarf_Frame *frame = NULL;
        if (!module && count)
            break;
        describe(&state, address, module, &frames[count++]);
        exact = false;
        if (cfi && dwarf_cfi_addrframe(cfi, address - module->bias, &frame) == 0) {
            dwarf_frame_info(frame, NULL, NULL, &exact); /* Above a signal frame is no return address. */
            more = step(&state, frame);
            free(frame);
        } else {
            more = step_by_frame_pointer(&state);
        }
    }
    return count;
}

static uint64_t relative(const unsigned char *displacement, uint64_t end)
{
    int32_t value;
    memcpy(&value, displacement, sizeof value);
    return end + (uint64_t)(int64_t)value;
}

uint64_t mq_callee(const struct mq_process *process, uint64_t return_address)
{
    unsigned char call[6], stub[16];
    uint64_t slot = 0, function = 0;
    if (!mq_process_read(process, return_address - sizeof call, sizeof call, call))
        return 0;
    uint64_t target = relative(call + 2, return_address);
    if (call[0] == 0xff && call[1] == 0x15) { /* call *slot(%rip) */
        slot = target;
    } else if (call[1] == 0xe8 &&
               mq_process_read(process, target, sizeof stub, stub)) { /* call function@plt */
        size_t at = memcmp(stub, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0; /* endbr64 */
        at += stub[at] == 0xf2;                                       /* bnd */
        if (stub[at] == 0xff && stub[at + 1] == 0x25)                 /* jmp *slot(%rip) */
            slot = relative(stub + at + 2, target + at + 6);
    }
    return slot && mq_process_read(process, slot, sizeof function, &function) ? function : 0;
}
