#include "rules.h"
#include "../instructions.h"
#include "../unwind.h"
#include <dwarf.h>
#include <stdlib.h>

void mq_unwinder_start(struct mq_unwinder *unwinder, const struct mq_process *process, pthread_mutex_t *libdw)
{
    unwinder->process = *process;
    unwinder->libdw = libdw;
    unwinder->address_bits = mq_unsigned_address(&(struct mq_state){.process = process}, UINT64_MAX);
}

enum keeping { ELSEWHERE, IN_SLOT, UNCHANGED, UNDEFINED };

static enum keeping find_register(Dwarf_Frame *frame, int number, int16_t *slot)
{
    Dwarf_Op own[3], *ops = own;
    size_t count = 0;
    uint64_t offset = 0;
    if (mq_is_saved_at(frame, number, &offset)) {
        *slot = (int16_t)offset;
        return *slot == (int64_t)offset && offset ? IN_SLOT : ELSEWHERE;
    }
    if (dwarf_frame_register(frame, number, own, &ops, &count) != 0 || count)
        return ELSEWHERE;
    return ops ? UNDEFINED : UNCHANGED;
}

static void simplify(Dwarf_Frame *frame, struct mq_rule *rule)
{
    Dwarf_Op *ops;
    size_t count;
    bool is_signal = false;
    dwarf_frame_info(frame, NULL, NULL, &is_signal);
    enum keeping return_address = find_register(frame, MQ_LINK_REGISTER, &rule->return_address);
    if (return_address == UNDEFINED) {
        rule->kind = MQ_OUTERMOST;
        return;
    }
    if (is_signal || return_address == ELSEWHERE ||
        find_register(frame, MQ_FRAME_POINTER, &rule->frame_pointer) == ELSEWHERE ||
        dwarf_frame_cfa(frame, &ops, &count) != 0 || count != 1 || ops[0].atom != DW_OP_bregx ||
        ops[0].number2 > INT32_MAX)
        return;
    rule->cfa = (int32_t)ops[0].number2;
    if (ops[0].number == MQ_STACK_POINTER)
        rule->kind = MQ_BY_STACK_POINTER;
    else if (ops[0].number == MQ_FRAME_POINTER)
        rule->kind = MQ_BY_FRAME_POINTER;
}

static const struct mq_rule *rule_at(struct mq_unwinder *unwinder, uint64_t address)
{
    struct mq_rule *rule = &unwinder->rules[(address ^ address >> 12) % MQ_RULES];
    if (rule->address == address)
        return rule;
    *rule = (struct mq_rule){.address = address, .kind = MQ_OTHER_RULE};
    const struct mq_module *module = mq_process_module_at(&unwinder->process, address);
    Dwarf_Frame *frame = NULL;
    pthread_mutex_lock(unwinder->libdw);
    if (module && module->image->cfi &&
        dwarf_cfi_addrframe(module->image->cfi, address - module->bias, &frame) == 0)
        simplify(frame, rule);
    pthread_mutex_unlock(unwinder->libdw);
    free(frame);
    return rule;
}

static uint64_t end_of_copy(const struct mq_sample *sample)
{
    return sample->thread.registers[MQ_STACK_POINTER] + sample->stack_size;
}

static bool load(const struct mq_unwinder *unwinder, uint64_t address, bool is_fresh, struct mq_trace *trace,
                 uint64_t *value)
{
    bool is_beyond = address + sizeof *value > end_of_copy(unwinder->process.sample);
    trace->is_deep |= is_beyond;
    return (is_fresh || !is_beyond) && mq_process_recall(&unwinder->process, address, sizeof *value, value);
}

/* False if some frame has no simple rule. */
static bool trace_by_rules(struct mq_unwinder *unwinder, bool is_fresh, struct mq_trace *trace)
{
    const struct mq_thread *thread = &unwinder->process.sample->thread;
    uint64_t address = thread->registers[MQ_PROGRAM_COUNTER], top = thread->registers[MQ_STACK_POINTER];
    uint64_t base = thread->registers[MQ_FRAME_POINTER], link = thread->registers[MQ_LINK_REGISTER];
    bool has_base = !(thread->lost & MQ_BIT(MQ_FRAME_POINTER));
    bool has_link = MQ_LINK_REGISTER != (int)MQ_PROGRAM_COUNTER && !(thread->lost & MQ_BIT(MQ_LINK_REGISTER));
    for (; trace->count < MQ_DEEPEST; has_link = false) {
        const struct mq_rule *rule = rule_at(unwinder, address);
        trace->addresses[trace->count++] = address;
        if (rule->kind == MQ_OUTERMOST)
            return true;
        if (rule->kind == MQ_OTHER_RULE || (rule->kind == MQ_BY_FRAME_POINTER && !has_base) ||
            (!rule->return_address && !has_link))
            return false;
        uint64_t cfa = (rule->kind == MQ_BY_FRAME_POINTER ? base : top) + (uint64_t)rule->cfa;
        uint64_t base_slot = cfa + (uint64_t)rule->frame_pointer;
        if (rule->frame_pointer && base_slot >= top) /* An epilogue's rule still names a slot once popped. */
            has_base = load(unwinder, base_slot, is_fresh, trace, &base);
        if (rule->return_address &&
            !load(unwinder, cfa + (uint64_t)rule->return_address, is_fresh, trace, &link))
            return true;
        if (!link)
            return true;
        address = (link & unwinder->address_bits) - 1;
        top = cfa;
    }
    return true;
}

static void trace_with_libdw(struct mq_unwinder *unwinder, bool is_fresh, struct mq_trace *trace)
{
    const struct mq_sample *sample = unwinder->process.sample;
    struct mq_frame frames[MQ_DEEPEST];
    pthread_mutex_lock(unwinder->libdw);
    size_t count = mq_unwind(&unwinder->process, &sample->thread, frames, MQ_DEEPEST);
    pthread_mutex_unlock(unwinder->libdw);
    for (trace->count = 0; trace->count < count; trace->count++) {
        bool is_beyond = frames[trace->count].saved[MQ_SAVED_COUNT - 1] > end_of_copy(sample);
        trace->is_deep |= is_beyond;
        if (is_beyond && !is_fresh)
            break;
        trace->addresses[trace->count] = frames[trace->count].address;
    }
}

void mq_trace(struct mq_unwinder *unwinder, const struct mq_sample *sample, bool is_fresh,
              struct mq_trace *trace)
{
    trace->count = 0;
    trace->is_deep = false;
    unwinder->process.sample = sample;
    if (!trace_by_rules(unwinder, is_fresh, trace))
        trace_with_libdw(unwinder, is_fresh, trace);
    unwinder->process.sample = NULL;
}
