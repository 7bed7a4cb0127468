/* aarch64's instructions, by their bits. Capstone 4 knows neither SVE nor the newer atomics, and each class
 * of instructions has its registers in fixed places, so even one that is not named here has known effects. */
#include "aarch64_stubs.h"
#include "processor.h"
#include <elf.h>
#include <string.h>

/* Registers have their own numbers, but for x4 and the stack pointer, which trade theirs. */
enum { X4 = 31, FRAME_POINTER = 29, LINK = 30, SCRATCH = 32, LENGTH = 4 };
/* In an instruction, this names the stack pointer or the number zero. */
enum { SPECIAL = 31 };
/* How a register is widened. */
enum { UXTW = 2, UXTX = 3, SXTW = 6, SXTX = 7 };

struct decoding {
    uint32_t word;
    uint64_t address;
    struct mqa_instruction *steps;
    int count;
};

static uint32_t field(const struct decoding *decoding, int lowest, int count)
{
    return aarch64_field(decoding->word, lowest, count);
}

static bool is(const struct decoding *decoding, uint32_t mask, uint32_t pattern)
{
    return (decoding->word & mask) == pattern;
}

/* The fields that name registers. Loads and stores have their data in the first, and a pair's second in the
 * last. */
enum place { DESTINATION = 0, FIRST = 5, SECOND = 16, THIRD = 10 };

static uint8_t register_or_stack(const struct decoding *decoding, enum place place)
{
    uint32_t number = field(decoding, (int)place, 5);
    return number == SPECIAL ? STACK_POINTER : number == STACK_POINTER ? X4 : (uint8_t)number;
}

static bool is_special(const struct decoding *decoding, enum place place)
{
    return field(decoding, (int)place, 5) == SPECIAL;
}

/* As a set, which is empty for the zero register. */
static uint64_t named(const struct decoding *decoding, enum place place)
{
    return is_special(decoding, place) ? 0 : BIT(register_or_stack(decoding, place));
}

static struct mqa_operand number(uint64_t value)
{
    return (struct mqa_operand){.kind = IS_NUMBER, .number = value};
}

static struct mqa_operand in_register(uint8_t name, uint8_t size)
{
    return (struct mqa_operand){.kind = IS_REGISTER, .size = size, .base = name};
}

static struct mqa_operand in_memory(uint8_t base, uint64_t offset, uint8_t size)
{
    return (struct mqa_operand){
        .kind = IS_MEMORY, .size = size, .base = base, .index = NO_REGISTER, .number = offset};
}

static struct mqa_operand source(const struct decoding *decoding, enum place place, uint8_t size)
{
    return is_special(decoding, place) ? number(0) : in_register(register_or_stack(decoding, place), size);
}

/* What is written to the zero register goes nowhere. */
static struct mqa_operand destination(const struct decoding *decoding, enum place place, uint8_t size)
{
    return in_register(is_special(decoding, place) ? SCRATCH : register_or_stack(decoding, place), size);
}

static uint8_t width(const struct decoding *decoding)
{
    return field(decoding, 31, 1) ? 8 : 4;
}

static struct mqa_instruction *add_step(struct decoding *decoding, enum mqa_action action)
{
    struct mqa_instruction *step = &decoding->steps[decoding->count++];
    *step = (struct mqa_instruction){.address = decoding->address, .action = action};
    return step;
}

static void add_move(struct decoding *decoding, enum mqa_action action, struct mqa_operand to,
                     struct mqa_operand from)
{
    struct mqa_instruction *step = add_step(decoding, action);
    step->to = to;
    step->from = from;
}

static void add_arithmetic(struct decoding *decoding, enum mqa_action action, struct mqa_operand to,
                           struct mqa_operand left, struct mqa_operand right)
{
    add_move(decoding, action, to, right);
    decoding->steps[decoding->count - 1].left = left;
}

static void add_other(struct decoding *decoding, enum mqa_action action, uint64_t spoiled, uint64_t used)
{
    struct mqa_instruction *step = add_step(decoding, action);
    step->spoiled = spoiled;
    step->used = used;
}

static void add_anything(struct decoding *decoding)
{
    add_other(decoding, DO_UNDECODED, UINT64_MAX, UINT64_MAX);
}

/* The second register, widened and shifted left. */
static struct mqa_operand second_operand(struct decoding *decoding, uint32_t extension, uint32_t shift)
{
    struct mqa_operand value = source(decoding, SECOND, 8), scratch = in_register(SCRATCH, 8);
    if (extension == UXTW)
        add_move(decoding, DO_MOVE, in_register(SCRATCH, 4), value);
    else if (extension == SXTW)
        add_move(decoding, DO_SIGN_EXTEND, scratch, value);
    else if (extension != UXTX && extension != SXTX)
        add_other(decoding, DO_OTHER, BIT(SCRATCH), named(decoding, SECOND));
    if (extension != UXTX && extension != SXTX)
        value = scratch;
    if (!shift)
        return value;
    add_arithmetic(decoding, DO_SHIFT_LEFT, scratch, value, number(shift));
    return scratch;
}

/* A run of ones, rotated within an element, which is repeated. 0 for a reserved encoding. */
static uint64_t bit_pattern(const struct decoding *decoding)
{
    uint32_t sizes = field(decoding, 22, 1) << 6 | (~field(decoding, 10, 6) & 0x3f);
    if (sizes < 2)
        return 0;
    uint32_t size = 1U << (31 - __builtin_clz(sizes));
    uint32_t ones = field(decoding, 10, 6) % size + 1, rotation = field(decoding, 16, 6) % size;
    uint64_t pattern = 0;
    for (uint32_t bit = 0; bit < 64; bit++)
        pattern |= (uint64_t)((bit + rotation) % size < ones) << bit;
    return pattern;
}

static const enum mqa_action logical_actions[] = {DO_AND, DO_OR, DO_XOR, DO_AND};

/* With the flags set, or not: the first kind cannot write to the stack pointer. */
static struct mqa_operand destination_or_stack(const struct decoding *decoding, bool sets_flags)
{
    if (sets_flags)
        return destination(decoding, DESTINATION, width(decoding));
    return in_register(register_or_stack(decoding, DESTINATION), width(decoding));
}

static void add_sum(struct decoding *decoding, struct mqa_operand to, struct mqa_operand left,
                    struct mqa_operand right)
{
    bool is_comparison = to.base == SCRATCH;
    if (is_comparison)
        add_step(decoding, DO_OTHER);
    else
        add_arithmetic(decoding, field(decoding, 30, 1) ? DO_SUBTRACT : DO_ADD, to, left, right);
}

/* movn, movz and movk. */
static void decode_wide_move(struct decoding *decoding)
{
    struct mqa_operand to = destination(decoding, DESTINATION, width(decoding));
    uint32_t shift = 16 * field(decoding, 21, 2), kind = field(decoding, 29, 2);
    uint64_t value = (uint64_t)field(decoding, 5, 16) << shift;
    if (kind == 3) {
        add_arithmetic(decoding, DO_AND, to, to, number(~(UINT64_C(0xffff) << shift)));
        add_arithmetic(decoding, DO_OR, to, to, number(value));
    } else {
        add_move(decoding, DO_MOVE, to, number(kind == 0 ? ~value : value));
    }
}

static void decode_bit_field(struct decoding *decoding)
{
    uint8_t size = width(decoding);
    struct mqa_operand to = destination(decoding, DESTINATION, size), from = source(decoding, FIRST, size);
    uint32_t kind = field(decoding, 29, 2), rotation = field(decoding, 16, 6),
             highest = field(decoding, 10, 6);
    if (kind == 2 && highest + 1 == rotation && rotation < 8U * size) { /* lsl */
        add_arithmetic(decoding, DO_SHIFT_LEFT, to, from, number(8 * size - rotation));
    } else if (kind == 0 && size == 8 && highest == 31 &&
               (!rotation || rotation > highest)) { /* sxtw, sbfiz */
        add_move(decoding, DO_SIGN_EXTEND, to, from);
        if (rotation)
            add_arithmetic(decoding, DO_SHIFT_LEFT, to, to, number(64 - rotation));
    } else {
        add_other(decoding, DO_OTHER, named(decoding, DESTINATION), named(decoding, FIRST));
    }
}

static void decode_with_number(struct decoding *decoding)
{
    uint8_t size = width(decoding);
    if (is(decoding, 0x1f000000, 0x10000000)) { /* adr, adrp */
        uint64_t near =
            decoding->address + (aarch64_signed_field(decoding->word, 5, 19) << 2 | field(decoding, 29, 2));
        uint64_t target = size == 8 ? aarch64_page(decoding->word, decoding->address) : near;
        add_move(decoding, DO_ADDRESS, destination(decoding, DESTINATION, 8),
                 in_memory(MODULE_BASE, target, 8));
    } else if (is(decoding, 0x1f800000, 0x11000000)) { /* add, sub */
        add_sum(decoding, destination_or_stack(decoding, field(decoding, 29, 1)),
                in_register(register_or_stack(decoding, FIRST), size),
                number((uint64_t)field(decoding, 10, 12) << 12 * field(decoding, 22, 1)));
    } else if (is(decoding, 0x1f800000, 0x12000000)) { /* and, orr, eor */
        uint32_t kind = field(decoding, 29, 2);
        add_arithmetic(decoding, logical_actions[kind], destination_or_stack(decoding, kind == 3),
                       source(decoding, FIRST, size), number(bit_pattern(decoding)));
    } else if (is(decoding, 0x1f800000, 0x12800000)) {
        decode_wide_move(decoding);
    } else if (is(decoding, 0x1f800000, 0x13000000)) {
        decode_bit_field(decoding);
    } else if (is(decoding, 0x1f800000, 0x13800000)) { /* extr */
        add_other(decoding, DO_OTHER, named(decoding, DESTINATION),
                  named(decoding, FIRST) | named(decoding, SECOND));
    } else {
        add_anything(decoding);
    }
}

static void decode_with_registers(struct decoding *decoding)
{
    uint8_t size = width(decoding);
    struct mqa_operand to = destination(decoding, DESTINATION, size), first = source(decoding, FIRST, size);
    struct mqa_operand second = source(decoding, SECOND, size), scratch = in_register(SCRATCH, size);
    if (is(decoding, 0x7fe0ffe0, 0x2a0003e0)) { /* mov */
        add_move(decoding, DO_MOVE, to, second);
    } else if (is(decoding, 0x1fe00000, 0x0a000000)) { /* and, orr, eor */
        second = second_operand(decoding, UXTX, field(decoding, 10, 6));
        add_arithmetic(decoding, logical_actions[field(decoding, 29, 2)], to, first, second);
    } else if (is(decoding, 0x1fe00000, 0x0b000000)) { /* add, sub */
        add_sum(decoding, to, first, second_operand(decoding, UXTX, field(decoding, 10, 6)));
    } else if (is(decoding, 0x1fe00000, 0x0b200000)) { /* The same, with a register that is widened. */
        second = second_operand(decoding, field(decoding, 13, 3), field(decoding, 10, 3));
        add_sum(decoding, destination_or_stack(decoding, field(decoding, 29, 1)),
                in_register(register_or_stack(decoding, FIRST), size), second);
    } else if (is(decoding, 0x7fe00000, 0x1b000000)) { /* madd, msub */
        add_arithmetic(decoding, DO_MULTIPLY, scratch, first, second);
        add_arithmetic(decoding, field(decoding, 15, 1) ? DO_SUBTRACT : DO_ADD, to,
                       source(decoding, THIRD, size), scratch);
    } else if (is(decoding, 0xffe0fc00, 0x1ac00c00)) { /* sdiv, of 32 bits */
        add_arithmetic(decoding, DO_QUOTIENT, to, first, second);
    } else if (is(decoding, 0x1fe00000, 0x1a400000)) { /* ccmp, ccmn */
        add_step(decoding, DO_OTHER);
    } else if (is(decoding, 0xffe0fc00, 0x9ac01000) || is(decoding, 0xffe0e000, 0x9a002000)) {
        add_anything(
            decoding); /* irg, addpt and subpt, for which the special register is the stack pointer. */
    } else {
        uint64_t third = is(decoding, 0x1f000000, 0x1b000000) ? named(decoding, THIRD) : 0;
        add_other(decoding, DO_OTHER, named(decoding, DESTINATION),
                  named(decoding, FIRST) | named(decoding, SECOND) | third);
    }
}

enum transfer { STORE, LOAD, LOAD_SIGNED, PREFETCH };

static void add_transfer(struct decoding *decoding, enum transfer transfer, enum place place,
                         struct mqa_operand memory)
{
    bool is_vector = field(decoding, 26, 1);
    if (transfer == STORE && is_vector)
        add_step(decoding, DO_OTHER)->to = memory;
    else if (transfer == STORE)
        add_move(decoding, DO_MOVE, memory, source(decoding, place, memory.size));
    else if (is_vector || transfer == PREFETCH)
        add_step(decoding, DO_OTHER);
    else if (memory.size < 4)
        add_other(decoding, DO_OTHER, named(decoding, place), 0);
    else if (transfer == LOAD_SIGNED)
        add_move(decoding, DO_SIGN_EXTEND, destination(decoding, place, 8), memory);
    else
        add_move(decoding, DO_MOVE, destination(decoding, place, memory.size), memory);
}

/* How an access changes its base register. */
enum { AFTER = 1, BEFORE = 3 };

static void advance_base(struct decoding *decoding, uint64_t distance)
{
    struct mqa_operand base = in_register(register_or_stack(decoding, FIRST), 8);
    add_arithmetic(decoding, DO_ADD, base, base, number(distance));
}

static void decode_pair(struct decoding *decoding)
{
    uint32_t kind = field(decoding, 30, 2), mode = field(decoding, 23, 2);
    bool is_vector = field(decoding, 26, 1), is_load = field(decoding, 22, 1),
         is_signed = !is_vector && kind == 1;
    if (kind == 3 || (is_signed && !is_load)) {
        add_anything(decoding);
        return;
    }
    uint8_t size = is_vector ? 4 << kind : kind == 2 ? 8 : 4, base = register_or_stack(decoding, FIRST);
    uint64_t distance = size * aarch64_signed_field(decoding->word, 15, 7),
             offset = mode == AFTER ? 0 : distance;
    enum transfer transfer = is_signed ? LOAD_SIGNED : is_load ? LOAD : STORE;
    bool replaces_base = is_load && register_or_stack(decoding, DESTINATION) == base;
    if (!replaces_base)
        add_transfer(decoding, transfer, DESTINATION, in_memory(base, offset, size));
    add_transfer(decoding, transfer, THIRD, in_memory(base, offset + size, size));
    if (replaces_base)
        add_transfer(decoding, transfer, DESTINATION, in_memory(base, offset, size));
    if (mode == AFTER || mode == BEFORE)
        advance_base(decoding, distance);
}

static void decode_single(struct decoding *decoding)
{
    uint32_t scale = field(decoding, 30, 2), kind = field(decoding, 22, 2), mode = field(decoding, 10, 2);
    enum transfer transfer = kind == 0 ? STORE : kind == 1 ? LOAD : scale == 3 ? PREFETCH : LOAD_SIGNED;
    if (field(decoding, 26, 1)) {
        transfer = kind & 1 ? LOAD : STORE;
        scale = kind & 2 ? 4 : scale;
    }
    struct mqa_operand memory = in_memory(register_or_stack(decoding, FIRST), 0, (uint8_t)(1U << scale));
    uint64_t distance = aarch64_signed_field(decoding->word, 12, 9);
    bool advances = false;
    if (field(decoding, 24, 1)) {
        memory.number = (uint64_t)field(decoding, 10, 12) << scale;
    } else if (field(decoding, 21, 1)) {
        struct mqa_operand index = second_operand(decoding, field(decoding, 13, 3), 0);
        memory.index = index.kind == IS_REGISTER ? index.base : NO_REGISTER;
        memory.scale = field(decoding, 12, 1) ? memory.size : 1;
    } else {
        memory.number = mode == AFTER ? 0 : distance;
        advances = mode == AFTER || mode == BEFORE;
    }
    add_transfer(decoding, transfer, DESTINATION, memory);
    if (advances)
        advance_base(decoding, distance);
}

static void decode_access(struct decoding *decoding)
{
    uint64_t base = BIT(register_or_stack(decoding, FIRST));
    uint64_t data = named(decoding, DESTINATION) | named(decoding, SECOND);
    bool is_atomic = is(decoding, 0x3f200c00, 0x38200000), has_many_registers = is(decoding, 0x9000, 0x9000);
    bool is_exclusive = is(decoding, 0x3f000000, 0x08000000),
         is_of_pair = is(decoding, 0x00a00000, 0x00200000);
    if (is(decoding, 0x3b000000, 0x18000000)) /* From the code. */
        add_other(decoding, DO_OTHER, named(decoding, DESTINATION), 0);
    else if (is(decoding, 0x3a000000, 0x28000000))
        decode_pair(decoding);
    else if (is(decoding, 0x3b000000, 0x39000000) || is(decoding, 0x3b200000, 0x38000000) ||
             is(decoding, 0x3b200c00, 0x38200800))
        decode_single(decoding);
    else if (is_atomic && !has_many_registers)
        add_other(decoding, DO_UNKNOWN, named(decoding, DESTINATION), base | data);
    else if (is_exclusive && !is_of_pair)
        add_other(decoding, DO_UNKNOWN, data, base | data);
    else if (is(decoding, 0xbe000000, 0x0c000000)) /* Several vectors. */
        add_other(decoding, DO_UNKNOWN, field(decoding, 23, 1) ? base : 0, base);
    else
        add_anything(decoding);
}

static void add_jump(struct decoding *decoding, enum mqa_action action, int lowest, int count)
{
    add_step(decoding, action)->from =
        number(decoding->address + LENGTH * aarch64_signed_field(decoding->word, lowest, count));
}

/* False for a jump that could be a `switch`. Compilers end a function with a jump through x16 or x17. */
static bool decode_control(struct decoding *decoding)
{
    const uint64_t signed_by_hints = BIT(16) | BIT(17) | BIT(LINK);
    struct mqa_operand target = source(decoding, FIRST, 8);
    if (is(decoding, 0x7c000000, 0x14000000)) /* b, bl */
        add_jump(decoding, field(decoding, 31, 1) ? DO_CALL : DO_JUMP, 0, 26);
    else if (is(decoding, 0xff000000, 0x54000000) || is(decoding, 0x7e000000, 0x34000000)) /* b.cond, cbz */
        add_jump(decoding, DO_BRANCH, 5, 19);
    else if (is(decoding, 0x7e000000, 0x36000000)) /* tbz */
        add_jump(decoding, DO_BRANCH, 5, 14);
    else if (is(decoding, 0xfffffc1f, 0xd63f0000)) /* blr */
        add_step(decoding, DO_CALL)->from = target;
    else if (is(decoding, 0xffffffdf, 0xd61f0200)) /* br x16, br x17 */
        add_step(decoding, DO_JUMP)->from = target;
    else if (is(decoding, 0xfffff000, 0xd65f0000) || is(decoding, 0xffe0001f, 0xd4200000)) /* ret, brk */
        add_step(decoding, DO_STOP);
    else if (decoding->word == 0xd503201f) /* nop */
        add_step(decoding, DO_PADDING);
    else if (is(decoding, 0xfffff01f, 0xd503201f))
        add_other(decoding, DO_OTHER, signed_by_hints, 0);
    else if (is(decoding, 0xfffff01f, 0xd503301f)) /* Barriers. */
        add_step(decoding, DO_OTHER);
    else if (is(decoding, 0xfff00000, 0xd5300000)) /* mrs */
        add_other(decoding, DO_OTHER, named(decoding, DESTINATION), 0);
    else if (is(decoding, 0xffe00000, 0xd5000000)) /* msr, and the instructions that clear or flush a line. */
        add_other(decoding, DO_UNKNOWN, 0, named(decoding, DESTINATION));
    else if (is(decoding, 0xffe0001f, 0xd4000001)) /* svc */
        add_other(decoding, DO_UNKNOWN, BIT(0) | BIT(1), 0);
    return decoding->count > 0;
}

static void decode_floating_point(struct decoding *decoding)
{
    uint32_t conversion = field(decoding, 16, 3);
    bool converts = is(decoding, 0x5f20fc00, 0x1e200000) || is(decoding, 0x5f200000, 0x1e000000);
    bool is_from_integer = conversion == 2 || conversion == 3 || conversion == 7;
    bool takes_element = is(decoding, 0xbfe0ec00, 0x0e002c00); /* smov, umov */
    bool writes = (converts && !is_from_integer) || takes_element;
    add_other(decoding, DO_OTHER, writes ? named(decoding, DESTINATION) : 0, 0);
}

/* SVE. Some of its arithmetic counts or extracts into an ordinary register. Its addresses depend on the
 * length of a vector, so they may lie anywhere in the frame. */
static void decode_scalable(struct decoding *decoding)
{
    bool is_access = field(decoding, 31, 1);
    if (is_access)
        add_other(decoding, DO_UNDECODED, 0, 0);
    else if (is(decoding, 0xffa0f000, 0x04205000)) /* addvl, addpl */
        add_other(decoding, DO_UNDECODED, BIT(register_or_stack(decoding, DESTINATION)), UINT64_MAX);
    else
        add_other(decoding, DO_OTHER, named(decoding, DESTINATION), 0);
}

static int decode(const uint8_t *bytes, size_t size, uint64_t address, struct mqa_instruction *steps)
{
    struct decoding decoding = {.address = address, .steps = steps};
    if (size < LENGTH)
        return 0;
    memcpy(&decoding.word, bytes, LENGTH);
    if (is(&decoding, 0x1c000000, 0x10000000))
        decode_with_number(&decoding);
    else if (is(&decoding, 0x0e000000, 0x0a000000))
        decode_with_registers(&decoding);
    else if (is(&decoding, 0x0a000000, 0x08000000))
        decode_access(&decoding);
    else if (is(&decoding, 0x0e000000, 0x0e000000))
        decode_floating_point(&decoding);
    else if (is(&decoding, 0x1e000000, 0x04000000))
        decode_scalable(&decoding);
    else if (is(&decoding, 0xffff0000, 0)) /* udf */
        add_step(&decoding, DO_STOP);
    else if (!is(&decoding, 0x1c000000, 0x14000000))
        add_anything(&decoding);
    else if (!decode_control(&decoding))
        return 0;
    steps[decoding.count - 1].length = LENGTH;
    return decoding.count;
}

static uint64_t slot_of_stub(const uint8_t stub[MQA_STUB_BYTES], uint64_t address)
{
    uint32_t words[AARCH64_STUB_WORDS];
    memcpy(words, stub, sizeof words);
    return aarch64_slot_of_stub(words, address);
}

const struct mqa_processor mqa_aarch64 = {
    .machine = EM_AARCH64,
    .jump_slot = R_AARCH64_JUMP_SLOT,
    .global_data = R_AARCH64_GLOB_DAT,
    .register_count = SCRATCH + 1,
    .frame_pointer = FRAME_POINTER,
    .callee_saved = (BIT(LINK) - BIT(19)) | BIT(STACK_POINTER),
    .saved_count = 13,
    .saved = {19, 20, 21, 22, 23, 24, 25, 26, 27, 28, FRAME_POINTER, NO_REGISTER, STACK_POINTER},
    .argument_register_count = 8,
    .argument_registers = {0, 1, 2, 3, X4, 5, 6, 7},
    .decode = decode,
    .slot_of_stub = slot_of_stub,
};
