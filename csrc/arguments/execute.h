/* What each instruction does to a state. */
#ifndef MPIQUEUES_EXECUTE_H
#define MPIQUEUES_EXECUTE_H

#include "state.h"

enum { MQA_MAX_FORMULAS = 32 };

/* How a symbol was computed. DO_DIVIDE stands for the remainder. */
struct mqa_formula {
    struct mqa_value left, right;
    uint32_t symbol, action, size;
};

/* A state on its way through one block. */
struct mqa_machine {
    const struct mqa_processor *processor;
    struct mqa_state state;
    struct mqa_formula formulas[MQA_MAX_FORMULAS]; /* The latest ones. */
    uint32_t formula_count, next_symbol;
    /* Whether the frame's private words outlast calls and stores through pointers. In a program's own code
     * they may not: it can use `longjmp`, or write below the address that it took. */
    bool trusts_frame;
};

void mqa_start_block(struct mqa_machine *machine, const struct mqa_state *state);
void mqa_execute(struct mqa_machine *machine, const struct mqa_instruction *instruction);
struct mqa_value mqa_fetch(struct mqa_machine *machine, const struct mqa_operand *operand);
struct mqa_value mqa_load(struct mqa_machine *machine, struct mqa_value address, uint32_t size);
/* What the argument at a position would be, were the next instruction a call. */
struct mqa_value mqa_argument(struct mqa_machine *machine, int position);
/* The callee may overwrite its arguments on the stack, however they were put there. `count` is in words. */
void mqa_disown_stack_arguments(struct mqa_machine *machine, uint64_t count);
/* The same for all that could be arguments, on a processor that does not push them. */
void mqa_disown_argument_area(struct mqa_machine *machine);
const struct mqa_formula *mqa_formula_of(const struct mqa_machine *machine, uint32_t symbol);

#endif
