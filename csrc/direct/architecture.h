/* All that the direct reader knows of the processor that it is built for. mpiqueues/base/architectures.py has
 * what Python needs. Each header below defines:
 *
 * MQ_MACHINE          ELF's number for the processor
 * MQ_ADDRESS_BITS     those of a pointer that the processor does not ignore
 * MQ_FRAME_POINTER, MQ_STACK_POINTER, MQ_PROGRAM_COUNTER, MQ_REGISTERS
 *                     registers by DWARF's numbers, and how many there are
 * MQ_LINK_REGISTER    where a call leaves the return address: MQ_PROGRAM_COUNTER if that is the stack
 * MQ_SIGNAL_MASK, MQ_SIGNAL_INFORMATION
 *                     how far from its stack pointer a signal's frame keeps the old mask, and the siginfo_t
 * mq_saved_registers  the MQ_SAVED_COUNT that a callee must preserve, the last being the stack pointer
 * mq_take_registers   from the kernel's order, which ptrace and cores share
 * MQ_PERF_MASK        the same registers, as perf_event_open is asked for them
 * mq_dwarf_number_of_perf
 *                     that of each, by its place in a sample
 *
 * instructions_NAME.c defines what instructions.h declares. */
#ifndef MPIQUEUES_ARCHITECTURE_H
#define MPIQUEUES_ARCHITECTURE_H

#include <elf.h>
#include <stdint.h>
#include <string.h>
#include <sys/user.h>

#if defined(__x86_64__)
#include "x86_64.h"
#elif defined(__aarch64__)
#include "aarch64.h"
#else
#error "The direct reader has no table for this processor."
#endif

#define MQ_BIT(register_number) (UINT64_C(1) << (register_number))

#endif
