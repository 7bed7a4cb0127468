#include "listing.h"
#include "imports.h"
#include <stdlib.h>
#include <string.h>

enum { MAX_INSTRUCTIONS = 1 << 17, MAX_TABLE_ENTRIES = 1 << 16 };

static const struct mqa_part *part_at(const struct mqa_listing *listing, uint64_t address)
{
    for (const struct mqa_part *part = listing->parts; part < listing->parts + listing->part_count; part++)
        if (address + listing->module->bias - part->function.start < part->function.size)
            return part;
    return NULL;
}

long mqa_index_of(const struct mqa_listing *listing, uint64_t address)
{
    const struct mqa_part *part = part_at(listing, address);
    for (long low = part ? part->first : 0, high = part ? part->end : 0; low < high;) {
        long middle = (low + high) / 2;
        const struct mqa_instruction *step = &listing->instructions[middle];
        bool is_first_step = middle == part->first || step[-1].length;
        if (step->address == address && is_first_step)
            return middle;
        if (step->address < address)
            low = middle + 1;
        else
            high = middle;
    }
    return MQA_NOWHERE;
}

static bool make_room(struct mqa_listing *listing)
{
    if (listing->count + MQA_MAX_STEPS <= listing->capacity)
        return true;
    long capacity = listing->capacity ? 2 * listing->capacity : 256;
    void *larger = NULL;
    if (capacity <= MAX_INSTRUCTIONS)
        larger = realloc(listing->instructions, (size_t)capacity * sizeof *listing->instructions);
    if (!larger)
        return false;
    listing->instructions = larger;
    listing->capacity = capacity;
    return true;
}

static bool add_part(struct mqa_listing *listing, const struct mqa_function *function)
{
    if (listing->part_count == MQA_MAX_PARTS || !function->size || function->size > MQA_MAX_READ)
        return false;
    const struct mqa_processor *processor = listing->module->memory->processor;
    uint8_t *bytes = malloc(function->size);
    uint64_t start = function->start - listing->module->bias;
    long first = listing->count;
    bool is_whole = bytes && mqa_read(listing->module->memory, function->start, function->size, bytes);
    for (size_t at = 0; is_whole && at < function->size;) {
        int steps = 0;
        if (make_room(listing))
            steps = processor->decode(bytes + at, function->size - at, start + at,
                                      &listing->instructions[listing->count]);
        listing->count += steps;
        is_whole = steps > 0;
        if (is_whole)
            at += listing->instructions[listing->count - 1].length;
    }
    free(bytes);
    listing->parts[listing->part_count++] = (struct mqa_part){*function, first, listing->count};
    return is_whole;
}

/* A cold part jumps back into its function, so leaving it out would hide a way to the call. */
static bool add_jump_targets(struct mqa_listing *listing, bool follows_jumps)
{
    const struct mqa_module *module = listing->module;
    for (long i = 0; i < listing->count; i++) {
        const struct mqa_instruction *jump = &listing->instructions[i];
        struct mqa_function function;
        if (!mqa_is_direct_jump(jump) || part_at(listing, jump->from.number))
            continue;
        uint64_t target = jump->from.number + module->bias;
        if (mqa_slot_of_stub(module, target))
            continue;
        if (!mqa_find_function(module, target, &function))
            return false;
        if ((follows_jumps || function.is_fragment || function.start != target) &&
            !add_part(listing, &function))
            return false;
    }
    return true;
}

static bool mark(struct mqa_listing *listing, uint64_t address, enum mqa_mark kind)
{
    long index = mqa_index_of(listing, address);
    if (index != MQA_NOWHERE)
        listing->marks[index] |= STARTS_BLOCK | kind;
    return index != MQA_NOWHERE;
}

static bool mark_handler(void *context, uint64_t address)
{
    struct mqa_listing *listing = context;
    return mark(listing, address - listing->module->bias, IS_HANDLER);
}

/* A table's length is not known, so it is taken to go on while its entries point to code. */
static void mark_table(struct mqa_listing *listing, uint64_t table, size_t entry_size, long *budget)
{
    const struct mqa_module *module = listing->module;
    for (uint64_t at = table; --*budget > 0; at += entry_size) {
        uint64_t target = 0;
        if (!mqa_read(module->memory, at, entry_size, &target))
            return;
        if (entry_size == 4)
            target = table + (uint64_t)(int64_t)(int32_t)target;
        if (!mqa_is_code(module, target))
            return;
        if (mark(listing, target - module->bias, IN_TABLE))
            listing->has_tables = true;
        else if (at == table && part_at(listing, target - module->bias))
            return;
    }
}

/* Any constant that the code takes the address of might be the table of a `switch`. */
static bool mark_tables(struct mqa_listing *listing)
{
    const struct mqa_module *module = listing->module;
    long budget = MAX_TABLE_ENTRIES;
    for (long i = 0; i < listing->count; i++) {
        const struct mqa_instruction *instruction = &listing->instructions[i];
        const struct mqa_operand *from = &instruction->from;
        bool is_taken = instruction->action == DO_ADDRESS && from->base == MODULE_BASE;
        bool is_indexed = from->kind == IS_MEMORY && from->index != NO_REGISTER;
        bool is_absolute =
            !module->bias && (is_indexed || (instruction->action == DO_MOVE && from->kind == IS_NUMBER));
        if (!is_taken && !is_absolute)
            continue;
        if (mark(listing, from->number, IN_TABLE)) { /* The address of a label. */
            listing->has_tables = true;
        } else if (mqa_is_constant(module, from->number + module->bias)) {
            mark_table(listing, from->number + module->bias, 4, &budget);
            mark_table(listing, from->number + module->bias, 8, &budget);
        }
    }
    return budget > 0;
}

/* A table of distances needs an address in the function to count them from. */
static bool takes_own_address(const struct mqa_listing *listing)
{
    for (long i = 0; i < listing->count; i++) {
        const struct mqa_instruction *instruction = &listing->instructions[i];
        if (instruction->action == DO_ADDRESS && part_at(listing, instruction->from.number))
            return true;
    }
    return false;
}

static bool mark_blocks(struct mqa_listing *listing)
{
    bool has_computed_jump = false;
    for (const struct mqa_part *part = listing->parts; part < listing->parts + listing->part_count; part++) {
        listing->marks[part->first] |= STARTS_BLOCK;
        listing->marks[part->end - 1] |= IS_DEAD_END;
        if (!mqa_visit_handlers(listing->module, &part->function, mark_handler, listing))
            return false;
    }
    for (long i = 0; i < listing->count; i++) {
        const struct mqa_instruction *instruction = &listing->instructions[i];
        if (instruction->action > DO_CALL)
            listing->marks[i + 1] |= STARTS_BLOCK;
        has_computed_jump = has_computed_jump || mqa_is_computed_jump(instruction);
        if (mqa_is_direct_jump(instruction) && part_at(listing, instruction->from.number) &&
            !mark(listing, instruction->from.number, STARTS_BLOCK))
            return false; /* It leads into the middle of an instruction. */
    }
    if (!has_computed_jump)
        return true;
    return listing->module->memory->processor->has_plain_tables ? mark_tables(listing)
                                                                : !takes_own_address(listing);
}

bool mqa_list(struct mqa_listing *listing, const struct mqa_module *module,
              const struct mqa_function *function, bool follows_jumps)
{
    memset(listing, 0, sizeof *listing);
    listing->module = module;
    if (!add_part(listing, function) || !add_jump_targets(listing, follows_jumps))
        return false;
    listing->marks = calloc((size_t)listing->count + 1, 1);
    return listing->marks && mark_blocks(listing);
}

void mqa_mark_final_calls(struct mqa_listing *listing)
{
    const struct mqa_module *module = listing->module;
    struct mqa_imports imports;
    mqa_load_imports(&imports, module);
    for (long i = 0; i + 1 < listing->count; i++) {
        const struct mqa_instruction *call = &listing->instructions[i];
        bool may_be_last = (listing->marks[i + 1] & STARTS_BLOCK) || call[1].action == DO_PADDING;
        if (call->action != DO_CALL || !may_be_last)
            continue;
        uint64_t target = call->from.number + module->bias;
        uint64_t slot = call->from.kind == IS_NUMBER ? mqa_slot_of_stub(module, target) : 0;
        if (call->from.kind == IS_MEMORY && call->from.base == MODULE_BASE)
            slot = target;
        if (slot && mqa_never_returns(&imports, slot)) {
            listing->marks[i] |= IS_DEAD_END;
            listing->marks[i + 1] |= STARTS_BLOCK;
        }
    }
    mqa_free_imports(&imports);
}

void mqa_free_listing(struct mqa_listing *listing)
{
    free(listing->instructions);
    free(listing->marks);
}
