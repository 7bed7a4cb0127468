/* x86-64, for architecture.h. */
#ifndef MPIQUEUES_X86_64_H
#define MPIQUEUES_X86_64_H

#define MQ_MACHINE EM_X86_64
#define MQ_ADDRESS_BITS UINT64_MAX

enum { MQ_FRAME_POINTER = 6, MQ_STACK_POINTER = 7, MQ_PROGRAM_COUNTER = 16, MQ_REGISTERS };
enum { MQ_LINK_REGISTER = MQ_PROGRAM_COUNTER };

enum { MQ_SIGNAL_MASK = 296, MQ_SIGNAL_INFORMATION = 304 };

/* rbx, rbp, r12 to r15, rsp. */
enum { MQ_SAVED_COUNT = 7 };
static const int mq_saved_registers[MQ_SAVED_COUNT] = {3, 6, 12, 13, 14, 15, 7};

static inline void mq_take_registers(const struct user_regs_struct *r, uint64_t *registers)
{
    const uint64_t ordered[MQ_REGISTERS] = {
        r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi, r->rbp, r->rsp, r->r8,
        r->r9,  r->r10, r->r11, r->r12, r->r13, r->r14, r->r15, r->rip,
    };
    memcpy(registers, ordered, sizeof ordered);
}

#define MQ_PERF_MASK 0xff01ff

/* rax, rbx, rcx, rdx, rsi, rdi, rbp, rsp, rip, and r8 to r15. */
static inline int mq_dwarf_number_of_perf(int place)
{
    static const int numbers[MQ_REGISTERS] = {0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15};
    return numbers[place];
}

#endif
