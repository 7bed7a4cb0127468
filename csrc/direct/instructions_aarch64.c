#include "instructions.h"

#ifdef __aarch64__

#include "aarch64_stubs.h"
#include <signal.h>
#include <stddef.h>

enum { INSTRUCTION = 4 };

/* What the kernel puts on the stack for a signal handler. */
struct signal_frame {
    siginfo_t information;
    ucontext_t context;
};

uint64_t mq_slot_of_call(const struct mq_process *process, uint64_t return_address)
{
    uint32_t call, stub[AARCH64_STUB_WORDS];
    uint64_t address = return_address - INSTRUCTION;
    if (!mq_process_read(process, address, sizeof call, &call) || call >> 26 != 0x25) /* bl */
        return 0;
    uint64_t target = address + INSTRUCTION * aarch64_signed_field(call, 0, 26);
    return mq_process_read(process, target, sizeof stub, stub) ? aarch64_slot_of_stub(stub, target) : 0;
}

bool mq_leave_signal_frame(struct mq_state *state, const struct mq_module *module)
{
    static const uint32_t trampoline[] = {0xd2801168, 0xd4000001}; /* mov x8, SYS_rt_sigreturn; svc 0 */
    uint32_t code[3] = {0};
    uint64_t interrupted[MQ_REGISTERS]; /* The kernel's order is DWARF's. */
    if (!module || state->lost & MQ_BIT(MQ_STACK_POINTER))
        return false;
    uint64_t next = state->registers[MQ_PROGRAM_COUNTER] - module->bias;
    mq_image_read(module->image, next - INSTRUCTION, sizeof code, code);
    if (memcmp(code, trampoline, sizeof trampoline) != 0 &&
        memcmp(code + 1, trampoline, sizeof trampoline) != 0)
        return false;
    uint64_t saved =
        state->registers[MQ_STACK_POINTER] + offsetof(struct signal_frame, context.uc_mcontext.regs);
    if (!mq_process_read(state->process, saved, sizeof interrupted, interrupted))
        return false;
    memcpy(state->registers, interrupted, sizeof interrupted);
    state->lost = 0;
    return true;
}

/* A stub of the PLT, or one that extends a call's reach, changes only x16 and x17 and then jumps. */
static bool is_in_stub(const struct mq_process *process, uint64_t address)
{
    enum { LONGEST = 6, PUSH_BEFORE_JUMP = 4 };
    for (int i = 0; i < LONGEST; i++, address += INSTRUCTION) {
        uint32_t word;
        if (!mq_process_read(process, address, sizeof word, &word))
            return false;
        if (word == 0xd61f0200 || word == 0xd61f0220) { /* br x16, br x17 */
            /* The PLT's first stub, which calls the loader, begins with stp x16, x30, [sp, -16]! */
            uint64_t first = address - (uint64_t)PUSH_BEFORE_JUMP * INSTRUCTION;
            return mq_process_read(process, first, sizeof word, &word) && word != 0xa9bf7bf0;
        }
        bool is_hint = (word & 0xfffff01f) == 0xd503201f; /* bti, autia1716 */
        uint32_t destination = aarch64_field(word, 0, 5);
        if (!is_hint && destination != 16 && destination != 17)
            return false;
    }
    return false;
}

/* A frame pointer points to a record of the caller's frame pointer and the return address. The record may lie
 * anywhere in its frame, so it does not give the caller's stack pointer, only a bound for it. */
bool mq_leave_bare_frame(struct mq_state *state, bool is_interrupted)
{
    uint64_t *registers = state->registers, base = registers[MQ_FRAME_POINTER];
    uint64_t link = mq_unsigned_address(state, registers[MQ_LINK_REGISTER]);
    if (is_interrupted && is_in_stub(state->process, registers[MQ_PROGRAM_COUNTER])) {
        registers[MQ_PROGRAM_COUNTER] = link;
        return true;
    }
    uint64_t outer_base = 0, recorded = 0;
    bool has_record = !(state->lost & MQ_BIT(MQ_FRAME_POINTER)) && base >= registers[MQ_STACK_POINTER] &&
                      mq_load(state, base, &outer_base) && mq_load(state, base + 8, &recorded);
    recorded = mq_unsigned_address(state, recorded);
    state->lost = ~MQ_BIT(MQ_FRAME_POINTER);
    /* A function that calls no other, as in the vDSO, makes no record. Then the record is its caller's. */
    if (is_interrupted && link != recorded && mq_process_module_at(state->process, link)) {
        registers[MQ_PROGRAM_COUNTER] = link;
        return true;
    }
    registers[MQ_STACK_POINTER] = base + 16;
    registers[MQ_FRAME_POINTER] = outer_base;
    registers[MQ_PROGRAM_COUNTER] = recorded;
    return has_record;
}

/* Compilers describe a frame by the stack pointer here, unless it has a variable size. The record of such a
 * frame is the lowest one above the stack pointer that returns to a call of this function. */
bool mq_find_frame_pointer(struct mq_state *state, uint64_t entry, uint64_t body, size_t saved_count)
{
    enum { FARTHEST = 1 << 20, ALIGNMENT = 16 };
    uint64_t top = state->registers[MQ_STACK_POINTER], address;
    (void)body;
    (void)saved_count;
    for (uint64_t base = top; base - top < FARTHEST && mq_load(state, base + 8, &address);
         base += ALIGNMENT) {
        uint32_t call;
        address = mq_unsigned_address(state, address) - INSTRUCTION;
        if (mq_process_module_at(state->process, address) &&
            mq_process_read(state->process, address, sizeof call, &call) && call >> 26 == 0x25 && /* bl */
            address + INSTRUCTION * aarch64_signed_field(call, 0, 26) == entry) {
            state->registers[MQ_FRAME_POINTER] = base;
            return true;
        }
    }
    return false;
}

/* A signature takes the bits that addresses do not need, which depend on the kernel. No code lies as much as
 * twice as high as the highest module, so this needs nothing of the kernel or of a core's notes. */
uint64_t mq_unsigned_address(const struct mq_state *state, uint64_t address)
{
    const struct mq_process *process = state->process;
    uint64_t used_bits = 1;
    for (size_t i = 0; i < process->module_count; i++)
        used_bits |= process->modules[i].bias + process->modules[i].image->high - 1;
    return address & UINT64_MAX >> __builtin_clzll(used_bits);
}

#endif
