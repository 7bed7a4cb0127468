/* aarch64, for architecture.h. */
#ifndef MPIQUEUES_AARCH64_H
#define MPIQUEUES_AARCH64_H

#define MQ_MACHINE EM_AARCH64
#define MQ_ADDRESS_BITS (UINT64_MAX >> 8) /* The top byte may hold a tag. */

enum { MQ_FRAME_POINTER = 29, MQ_STACK_POINTER = 31, MQ_PROGRAM_COUNTER = 32, MQ_REGISTERS };
enum { MQ_LINK_REGISTER = 30 };
enum { MQ_SIGNAL_MASK = 168, MQ_SIGNAL_INFORMATION = 0 };

/* x19 to x29, pc and sp. The stack has no fixed place for a return address, so it is among them. */
enum { MQ_SAVED_COUNT = 13 };
static const int mq_saved_registers[MQ_SAVED_COUNT] = {19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 32, 31};

static inline void mq_take_registers(const struct user_regs_struct *r, uint64_t *registers)
{
    memcpy(registers, r->regs, sizeof r->regs);
    registers[MQ_STACK_POINTER] = r->sp;
    registers[MQ_PROGRAM_COUNTER] = r->pc;
}

#define MQ_PERF_MASK ((UINT64_C(1) << MQ_REGISTERS) - 1)

static inline int mq_dwarf_number_of_perf(int place)
{
    return place;
}

#endif
