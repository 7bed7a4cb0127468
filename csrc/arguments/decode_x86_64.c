/* x86-64's instructions. Only this file knows Capstone. */
#include "processor.h"
#include <capstone/capstone.h>
#include <elf.h>
#include <string.h>

#define CALLEE_SAVED (BIT(RBX) | BIT(RBP) | BIT(R12) | BIT(R13) | BIT(R14) | BIT(R15) | BIT(RSP))
#define NAMED(letter)                                                                                        \
    X86_REG_R##letter##X, X86_REG_E##letter##X, X86_REG_##letter##X, X86_REG_##letter##L, X86_REG_##letter##H
#define POINTER(name) X86_REG_R##name, X86_REG_E##name, X86_REG_##name, X86_REG_##name##L
#define NUMBERED(n) X86_REG_R##n, X86_REG_R##n##D, X86_REG_R##n##W, X86_REG_R##n##B

enum { REGISTER_COUNT = R15 + 1 };
enum { EVEX = 0x62, LONG_VEX = 0xc4, SHORT_VEX = 0xc5 }; /* The first bytes of vector instructions. */

static const x86_reg spellings[REGISTER_COUNT][5] = {
    {NAMED(A)},     {NAMED(C)},     {NAMED(D)},     {NAMED(B)},     {POINTER(SP)},  {POINTER(BP)},
    {POINTER(SI)},  {POINTER(DI)},  {NUMBERED(8)},  {NUMBERED(9)},  {NUMBERED(10)}, {NUMBERED(11)},
    {NUMBERED(12)}, {NUMBERED(13)}, {NUMBERED(14)}, {NUMBERED(15)},
};
static uint8_t registers[X86_REG_ENDING];
static csh capstone;
static cs_insn *decoded;

static bool start_capstone(void)
{
    if (cs_open(CS_ARCH_X86, CS_MODE_64, &capstone) != CS_ERR_OK)
        return false;
    cs_option(capstone, CS_OPT_DETAIL, CS_OPT_ON);
    for (int name = 0; name < X86_REG_ENDING; name++)
        registers[name] = NO_REGISTER;
    for (int number = 0; number < REGISTER_COUNT; number++)
        for (int i = 0; i < 5 && spellings[number][i]; i++)
            registers[spellings[number][i]] = (uint8_t)number;
    decoded = cs_malloc(capstone);
    return decoded != NULL;
}

static uint8_t register_of(unsigned name)
{
    return name < X86_REG_ENDING ? registers[name] : NO_REGISTER;
}

static uint16_t set_of(unsigned name)
{
    return register_of(name) == NO_REGISTER ? 0 : (uint16_t)BIT(register_of(name));
}

/* A thread's own variable, or an address that is not a plain sum, is memory of size 0. */
static struct mqa_operand operand_at(int position)
{
    const cs_x86 *detail = &decoded->detail->x86;
    struct mqa_operand operand = {.kind = IS_OTHER, .base = NO_REGISTER, .index = NO_REGISTER};
    if (position >= detail->op_count)
        return operand;
    const cs_x86_op *given = &detail->operands[position];
    operand.size = given->size;
    if (given->type == X86_OP_IMM) {
        operand.kind = IS_NUMBER;
        operand.number = (uint64_t)given->imm;
    } else if (given->type == X86_OP_REG && set_of(given->reg)) {
        operand.kind = IS_REGISTER;
        operand.base = register_of(given->reg);
    } else if (given->type == X86_OP_MEM) {
        bool is_relative = given->mem.base == X86_REG_RIP;
        operand.kind = IS_MEMORY;
        operand.base = is_relative ? MODULE_BASE : register_of(given->mem.base);
        operand.index = register_of(given->mem.index);
        operand.scale = (uint8_t)given->mem.scale;
        operand.number = (uint64_t)given->mem.disp + (is_relative ? decoded->address + decoded->size : 0);
        bool is_thread_local = given->mem.segment == X86_REG_FS || given->mem.segment == X86_REG_GS;
        if (is_thread_local || detail->addr_size != 8 || (given->mem.index && operand.index == NO_REGISTER))
            operand.size = 0;
    }
    return operand;
}

static enum mqa_action action_of(unsigned id, int operand_count)
{
    /* clang-format off */
    switch (id) {
    case X86_INS_NOP: case X86_INS_INT3: return DO_PADDING;
    case X86_INS_MOV: case X86_INS_MOVABS: return DO_MOVE;
    case X86_INS_MOVSXD: case X86_INS_CDQE: return DO_SIGN_EXTEND;
    case X86_INS_LEA: return DO_ADDRESS;
    case X86_INS_PUSH: return DO_PUSH;
    case X86_INS_POP: return DO_POP;
    case X86_INS_LEAVE: return DO_LEAVE;
    case X86_INS_ADD: case X86_INS_INC: return DO_ADD;
    case X86_INS_SUB: case X86_INS_DEC: return DO_SUBTRACT;
    case X86_INS_IMUL: return operand_count == 2 ? DO_MULTIPLY : DO_OTHER;
    case X86_INS_AND: return DO_AND;
    case X86_INS_OR: return DO_OR;
    case X86_INS_XOR: return DO_XOR;
    case X86_INS_SHL: case X86_INS_SAL: return DO_SHIFT_LEFT;
    case X86_INS_NEG: return DO_NEGATE;
    case X86_INS_CDQ: return DO_SPREAD_SIGN;
    case X86_INS_IDIV: return DO_DIVIDE;
    case X86_INS_CALL: return DO_CALL;
    case X86_INS_JMP: return DO_JUMP;
    case X86_INS_LOOP: case X86_INS_LOOPE: case X86_INS_LOOPNE: case X86_INS_XBEGIN: return DO_BRANCH;
    case X86_INS_RET: case X86_INS_UD2: case X86_INS_HLT: return DO_STOP;
    case X86_INS_SYSCALL: case X86_INS_INT: case X86_INS_ENTER: case X86_INS_CPUID:
    case X86_INS_XSAVE: case X86_INS_XSAVEC: case X86_INS_XSAVE64: case X86_INS_FXSAVE: case X86_INS_FXSAVE64:
    case X86_INS_FNSTENV: case X86_INS_FNSAVE: case X86_INS_MASKMOVDQU: case X86_INS_VMASKMOVDQU:
    case X86_INS_CMPXCHG8B: case X86_INS_CMPXCHG16B:
        return DO_UNKNOWN;
    case X86_INS_BTS: case X86_INS_BTR: case X86_INS_BTC: /* The bit may lie past the operand. */
        return decoded->detail->x86.operands[0].type == X86_OP_MEM ? DO_UNKNOWN : DO_OTHER;
    default: return cs_insn_group(capstone, decoded, CS_GRP_JUMP) ? DO_BRANCH : DO_OTHER;
    }
    /* clang-format on */
}

static bool only_reads(unsigned id)
{
    return id == X86_INS_CMP || id == X86_INS_TEST || id == X86_INS_BT || id == X86_INS_PREFETCHT0 ||
           id == X86_INS_PREFETCHW || id == X86_INS_FLD || id == X86_INS_FILD;
}

static bool is_string_instruction(void)
{
    uint8_t opcode = decoded->detail->x86.opcode[0];
    return (opcode >= 0xa4 && opcode <= 0xa7) || (opcode >= 0xaa && opcode <= 0xaf);
}

/* Capstone's lists of what is written have gaps, so the first operand counts as written whatever they say. */
static void note_registers(struct mqa_instruction *instruction)
{
    const cs_detail *detail = decoded->detail;
    unsigned id = decoded->id;
    bool writes_all = id == X86_INS_XCHG || id == X86_INS_XADD || id == X86_INS_MULX;
    for (int i = 0; i < detail->regs_write_count; i++)
        instruction->spoiled |= set_of(detail->regs_write[i]);
    for (int i = 0; i < detail->x86.op_count; i++) {
        const cs_x86_op *operand = &detail->x86.operands[i];
        uint16_t set = operand->type == X86_OP_REG ? set_of(operand->reg) : 0;
        instruction->used |= set;
        if (i == 0 || writes_all || (operand->access & CS_AC_WRITE))
            instruction->spoiled |= set;
        if (i > 0 && writes_all && operand->type == X86_OP_MEM)
            instruction->to = operand_at(i);
    }
    bool is_wide_product = (id == X86_INS_IMUL && detail->x86.op_count == 1) || id == X86_INS_MUL;
    if (is_wide_product || id == X86_INS_DIV || id == X86_INS_IDIV || id == X86_INS_CMPXCHG)
        instruction->spoiled |= BIT(RAX) | BIT(RDX);
    if (id == X86_INS_RDTSC || id == X86_INS_RDTSCP || id == X86_INS_XGETBV || id == X86_INS_XLATB)
        instruction->spoiled |= BIT(RAX) | BIT(RDX) | BIT(RCX);
    if (instruction->action == DO_UNKNOWN)
        instruction->spoiled |= (uint16_t)~CALLEE_SAVED;
    if (only_reads(id)) {
        instruction->spoiled = instruction->used = 0;
        instruction->to.kind = IS_OTHER;
    }
}

static bool is_word(const struct mqa_operand *operand)
{
    return operand->kind != IS_OTHER && (operand->size == 4 || operand->size == 8);
}

static void arrange_operands(struct mqa_instruction *instruction)
{
    static const struct mqa_operand one = {.kind = IS_NUMBER, .number = 1};
    enum mqa_action action = instruction->action;
    if (decoded->id == X86_INS_CDQE) {
        instruction->to = (struct mqa_operand){.kind = IS_REGISTER, .size = 8, .base = RAX};
        instruction->from = (struct mqa_operand){.kind = IS_REGISTER, .size = 4, .base = RAX};
    } else if (decoded->id == X86_INS_INC || decoded->id == X86_INS_DEC) {
        instruction->from = one;
    } else if (action == DO_PUSH || action == DO_DIVIDE || action >= DO_CALL) {
        instruction->from = instruction->to;
        instruction->to.kind = IS_OTHER;
    }
    bool has_result =
        (action >= DO_MOVE && action <= DO_ADDRESS) || (action >= DO_ADD && action <= DO_NEGATE);
    bool is_short_stack = (action == DO_PUSH || action == DO_POP) && decoded->detail->x86.prefix[2];
    if ((has_result && !is_word(&instruction->to)) || (action == DO_DIVIDE && instruction->from.size != 4))
        instruction->action = DO_OTHER;
    if (is_short_stack) {
        instruction->action = DO_UNKNOWN;
        instruction->spoiled = UINT16_MAX;
    }
}

/* Capstone 4 lacks much of AVX-512. Such an instruction is only measured, and may have written to any memory
 * and to the registers that its ModRM byte could name. */
static bool measure_vector_instruction(const uint8_t *bytes, size_t size, struct mqa_instruction *instruction)
{
    size_t prefix = bytes[0] == EVEX ? 4 : bytes[0] == LONG_VEX ? 3 : 2;
    if ((bytes[0] != EVEX && bytes[0] != LONG_VEX && bytes[0] != SHORT_VEX) || size < prefix + 3)
        return false;
    unsigned map = bytes[0] == SHORT_VEX ? 1 : bytes[1] & 7, opcode = bytes[prefix],
             modrm = bytes[prefix + 1];
    unsigned mode = modrm >> 6, first = modrm >> 3 & 7, second = modrm & 7;
    bool has_index = mode != 3 && second == 4;
    bool has_no_base = mode == 0 && (has_index ? bytes[prefix + 2] & 7 : second) == 5;
    bool has_number = map == 3 || (map == 1 && ((opcode >= 0x70 && opcode <= 0x73) || opcode == 0xc2 ||
                                                (opcode >= 0xc4 && opcode <= 0xc6)));
    size_t displacement = mode == 2 || has_no_base ? 4 : mode == 1;
    unsigned named = BIT(first) | (mode == 3 ? BIT(second) : 0);
    instruction->length = (uint8_t)(prefix + 2 + has_index + displacement + has_number);
    instruction->action = DO_UNDECODED;
    instruction->spoiled = (uint16_t)((named | named << 8) & ~BIT(RSP));
    return instruction->length <= size;
}

static int decode(const uint8_t *bytes, size_t size, uint64_t address, struct mqa_instruction *instruction)
{
    const uint8_t *rest = bytes;
    size_t rest_size = size;
    uint64_t next = address;
    *instruction = (struct mqa_instruction){.address = address};
    if (!decoded && !start_capstone())
        return 0;
    if (bytes[0] == EVEX || !cs_disasm_iter(capstone, &rest, &rest_size, &next, decoded))
        return measure_vector_instruction(bytes, size, instruction);
    instruction->to = operand_at(0);
    instruction->from = operand_at(1);
    instruction->length = (uint8_t)decoded->size;
    instruction->action =
        is_string_instruction() ? DO_UNKNOWN : action_of(decoded->id, decoded->detail->x86.op_count);
    note_registers(instruction);
    arrange_operands(instruction);
    instruction->left = instruction->to;
    return 1;
}

static uint64_t slot_of_stub(const uint8_t stub[MQA_STUB_BYTES], uint64_t address)
{
    int32_t distance;
    size_t at = memcmp(stub, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0; /* endbr64 */
    at += stub[at] == 0xf2;                                       /* bnd */
    if (stub[at] != 0xff || stub[at + 1] != 0x25)                 /* jmp *slot(%rip) */
        return 0;
    memcpy(&distance, stub + at + 2, sizeof distance);
    return address + at + 6 + (uint64_t)(int64_t)distance;
}

const struct mqa_processor mqa_x86_64 = {
    .machine = EM_X86_64,
    .jump_slot = R_X86_64_JUMP_SLOT,
    .global_data = R_X86_64_GLOB_DAT,
    .register_count = REGISTER_COUNT,
    .frame_pointer = RBP,
    .callee_saved = CALLEE_SAVED,
    .saved_count = 7,
    .saved = {RBX, RBP, R12, R13, R14, R15, RSP},
    .argument_register_count = 6,
    .argument_registers = {RDI, RSI, RDX, RCX, R8, R9},
    .pushes = true,
    .has_plain_tables = true,
    .decode = decode,
    .slot_of_stub = slot_of_stub,
};
