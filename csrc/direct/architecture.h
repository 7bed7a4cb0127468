/* All that the direct reader knows of a processor. mpiqueues/architectures.py has the same for gdb. */
#ifndef MPIQUEUES_ARCHITECTURE_H
#define MPIQUEUES_ARCHITECTURE_H

#include <elf.h>
#include <stdint.h>
#include <string.h>
#include <sys/user.h>

#define MQ_MACHINE EM_X86_64

/* Registers go by DWARF's numbers. */
enum { MQ_FRAME_POINTER = 6, MQ_STACK_POINTER = 7, MQ_PROGRAM_COUNTER = 16, MQ_REGISTERS };

/* Those that a callee must preserve, then the stack pointer: rbx, rbp, r12 to r15, rsp. */
enum { MQ_SAVED_COUNT = 7 };
static const int mq_saved_registers[MQ_SAVED_COUNT] = {3, 6, 12, 13, 14, 15, 7};

/* From the kernel's order, which ptrace and cores share. */
static inline void mq_take_registers(const struct user_regs_struct *r, uint64_t *registers)
{
    const uint64_t ordered[MQ_REGISTERS] = {
        r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi, r->rbp, r->rsp, r->r8,
        r->r9,  r->r10, r->r11, r->r12, r->r13, r->r14, r->r15, r->rip,
    };
    memcpy(registers, ordered, sizeof ordered);
}

#endif
