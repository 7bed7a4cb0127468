#include "instructions.h"

#ifdef __x86_64__

static uint64_t relative(const unsigned char *displacement, uint64_t end)
{
    int32_t value;
    memcpy(&value, displacement, sizeof value);
    return end + (uint64_t)(int64_t)value;
}

uint64_t mq_slot_of_call(const struct mq_process *process, uint64_t return_address)
{
    unsigned char call[6], stub[16];
    if (!mq_process_read(process, return_address - sizeof call, sizeof call, call))
        return 0;
    uint64_t target = relative(call + 2, return_address);
    if (call[0] == 0xff && call[1] == 0x15) /* call *slot(%rip) */
        return target;
    if (call[1] != 0xe8 || !mq_process_read(process, target, sizeof stub, stub)) /* call function@plt */
        return 0;
    size_t at = memcmp(stub, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0; /* endbr64 */
    at += stub[at] == 0xf2;                                       /* bnd */
    if (stub[at] != 0xff || stub[at + 1] != 0x25)                 /* jmp *slot(%rip) */
        return 0;
    return relative(stub + at + 2, target + at + 6);
}

/* The C library describes its trampoline. */
bool mq_leave_signal_frame(struct mq_state *state, const struct mq_module *module)
{
    (void)state;
    (void)module;
    return false;
}

bool mq_leave_bare_frame(struct mq_state *state, bool is_interrupted)
{
    (void)is_interrupted;
    uint64_t *registers = state->registers, base = registers[MQ_FRAME_POINTER];
    if (base < registers[MQ_STACK_POINTER])
        return false;
    registers[MQ_STACK_POINTER] = base + 16;
    state->lost = ~(MQ_BIT(MQ_STACK_POINTER) | MQ_BIT(MQ_FRAME_POINTER));
    return mq_load(state, base, &registers[MQ_FRAME_POINTER]) &&
           mq_load(state, base + 8, &registers[MQ_PROGRAM_COUNTER]);
}

/* The bytes that a function reserves on the stack, once it has saved registers. A compiler puts other
 * instructions among those of the prologue, so this one is searched for, as far as the call that it is in. */
static uint64_t reserved_by_prologue(const struct mq_process *process, uint64_t body, uint64_t return_address)
{
    enum { FARTHEST = 64, LONGEST = 7 };
    unsigned char code[FARTHEST + LONGEST];
    if (!mq_process_read(process, body, sizeof code, code))
        return 0;
    for (size_t at = 0; at < FARTHEST && body + at != return_address; at++) {
        if (memcmp(code + at, "\x48\x83\xec", 3) == 0) /* sub $byte, %rsp */
            return code[at + 3];
        if (memcmp(code + at, "\x48\x83\xc4\x80", 4) == 0) /* add $-128, %rsp */
            return 128;
        if (memcmp(code + at, "\x48\x81\xec", 3) == 0) /* sub $word, %rsp */
            return relative(code + at + 3, 0);
    }
    return 0;
}

enum call_site { NO_CALL, SOME_CALL, CALL_OF_ENTRY };

static enum call_site call_before(const struct mq_process *process, uint64_t address, uint64_t entry)
{
    static const int indirect_lengths[] = {2, 3, 4, 6, 7};
    unsigned char code[8];
    uint64_t callee = 0;
    if (!mq_process_module_at(process, address) ||
        !mq_process_read(process, address - sizeof code, sizeof code, code))
        return NO_CALL;
    uint64_t slot = mq_slot_of_call(process, address);
    if (slot && mq_process_read(process, slot, sizeof callee, &callee))
        return callee == entry ? CALL_OF_ENTRY : SOME_CALL;
    if (code[3] == 0xe8)
        return relative(code + 4, address) == entry ? CALL_OF_ENTRY : SOME_CALL;
    for (size_t i = 0; i < sizeof indirect_lengths / sizeof *indirect_lengths; i++) {
        const unsigned char *call = code + sizeof code - indirect_lengths[i];
        if (call[0] == 0xff && (call[1] >> 3 & 7) == 2)
            return SOME_CALL;
    }
    return NO_CALL;
}

/* The return address lies just above where the frame pointer points. A frame of fixed size has it where the
 * prologue says. One that has grown since, as for an automatic array, may hold old return addresses, so there
 * only a call of this very function is believed. */
bool mq_find_frame_pointer(struct mq_state *state, uint64_t entry, uint64_t body, size_t saved_count)
{
    enum { FARTHEST = 1 << 20, ALIGNMENT = 16 };
    uint64_t reserved = reserved_by_prologue(state->process, body, state->registers[MQ_PROGRAM_COUNTER]);
    uint64_t fixed = state->registers[MQ_STACK_POINTER] + 8 * saved_count + reserved, address;
    uint64_t base = fixed + -fixed % ALIGNMENT;
    for (; base - fixed < FARTHEST && mq_load(state, base + 8, &address); base += ALIGNMENT)
        if (call_before(state->process, address, entry) >= (base == fixed ? SOME_CALL : CALL_OF_ENTRY)) {
            state->registers[MQ_FRAME_POINTER] = base;
            return true;
        }
    return false;
}

uint64_t mq_unsigned_address(const struct mq_state *state, uint64_t address)
{
    (void)state;
    return address;
}

#endif
