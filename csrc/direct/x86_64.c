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

uint64_t mq_unsigned_address(const struct mq_state *state, uint64_t address)
{
    (void)state;
    return address;
}

#endif
