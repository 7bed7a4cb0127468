#include "code.h"
#include <string.h>

enum { MAX_MODULES = 4096, MAX_HANDLER_BYTES = 1 << 16 };
/* DWARF's pointer encodings and call frame instructions. */
enum { ULEB128 = 0x01, UDATA4 = 0x03, DATAREL_SDATA4 = 0x3b, PCREL_SDATA4 = 0x1b, OMITTED = 0xff };
enum { CFA_ADVANCE_LOC4 = 4, CFA_ADVANCE_LOC = 0x40, CFA_PRIMARY = 0xc0 };

/* Where GNU's linkers and LLVM's put a program that is not position-independent. */
static const uint64_t fixed_starts[] = {0x400000, 0x200000};

static const Elf64_Phdr *segment_at(const struct mqa_module *module, uint32_t type, uint64_t address)
{
    for (size_t i = 0; i < module->segment_count; i++) {
        const Elf64_Phdr *segment = &module->segments[i];
        if (segment->p_type == type && address - module->bias - segment->p_vaddr < segment->p_memsz)
            return segment;
    }
    return NULL;
}

bool mqa_is_code(const struct mqa_module *module, uint64_t address)
{
    const Elf64_Phdr *segment = segment_at(module, PT_LOAD, address);
    return segment && (segment->p_flags & PF_X);
}

bool mqa_is_constant(const struct mqa_module *module, uint64_t address)
{
    const Elf64_Phdr *segment = segment_at(module, PT_LOAD, address);
    return segment && (!(segment->p_flags & PF_W) || segment_at(module, PT_GNU_RELRO, address));
}

static bool load_module(struct mqa_module *module, uint64_t start, uint64_t bias, uint64_t code)
{
    Elf64_Ehdr header;
    if (!mqa_read(module->memory, start, sizeof header, &header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_machine != module->memory->processor->machine || header.e_phnum > MQA_MAX_SEGMENTS)
        return false;
    module->bias = bias;
    module->segment_count = header.e_phnum;
    size_t size = header.e_phnum * sizeof(Elf64_Phdr);
    return mqa_read(module->memory, start + header.e_phoff, size, module->segments) &&
           mqa_is_code(module, code);
}

bool mqa_find_module(const struct mqa_memory *memory, uint64_t code, struct mqa_module *module)
{
    struct {
        uint64_t bias, name, dynamic, next;
    } link = {0};
    module->memory = memory;
    for (size_t i = 0; code <= UINT32_MAX && i < sizeof fixed_starts / sizeof *fixed_starts; i++)
        if (load_module(module, fixed_starts[i], 0, code))
            return true;
    if (!memory->loader || !mqa_read(memory, memory->loader + 8, sizeof link.next, &link.next))
        return false;
    for (int i = 0; i < MAX_MODULES && link.next && mqa_read(memory, link.next, sizeof link, &link); i++) {
        bool may_hold = link.bias <= code && (code < link.dynamic || i == 0);
        if (may_hold && load_module(module, link.bias, link.bias, code))
            return true;
    }
    return false;
}

static uint64_t moved(uint64_t address, int32_t distance)
{
    return address + (uint64_t)(int64_t)distance;
}

/* An entry of .eh_frame, in the one encoding that compilers use. */
static bool read_description(const struct mqa_module *module, uint64_t address, struct mqa_function *function)
{
    struct {
        uint32_t length, common;
        int32_t start;
        uint32_t size;
        uint8_t extra_size, rest[7];
    } entry;
    enum { START_AT = 8, EXTRA_AT = 17 };
    if (!mqa_read(module->memory, address, sizeof entry, &entry) ||
        moved(address + START_AT, entry.start) != function->start)
        return false;
    int32_t handlers = 0;
    if (entry.extra_size == sizeof handlers)
        memcpy(&handlers, entry.rest, sizeof handlers);
    else if (entry.extra_size)
        return false;
    function->size = entry.size;
    /* A program at a fixed address may give the table's own address, and not its distance. */
    function->handlers = handlers ? moved(address + EXTRA_AT, handlers) : 0;
    if (handlers && !module->bias && mqa_is_constant(module, (uint32_t)handlers) &&
        (uint32_t)handlers > address)
        function->handlers = (uint32_t)handlers;
    bool has_rules = (uint64_t)entry.length + sizeof entry.length > (uint64_t)EXTRA_AT + entry.extra_size;
    uint8_t first = has_rules ? entry.rest[entry.extra_size] : 0;
    function->is_fragment = first > CFA_ADVANCE_LOC4 && (first & CFA_PRIMARY) != CFA_ADVANCE_LOC;
    return true;
}

bool mqa_find_function(const struct mqa_module *module, uint64_t address, struct mqa_function *function)
{
    struct {
        uint8_t version, frames_form, count_form, table_form;
        int32_t frames;
        uint32_t count;
    } header;
    struct {
        int32_t start, description;
    } row, found = {0, 0};
    uint64_t index = 0;
    for (size_t i = 0; i < module->segment_count; i++)
        if (module->segments[i].p_type == PT_GNU_EH_FRAME)
            index = module->bias + module->segments[i].p_vaddr;
    if (!index || !mqa_read(module->memory, index, sizeof header, &header) || header.version != 1 ||
        header.frames_form != PCREL_SDATA4 || header.count_form != UDATA4 ||
        header.table_form != DATAREL_SDATA4)
        return false;
    for (uint64_t low = 0, high = header.count; low < high;) {
        uint64_t middle = (low + high) / 2;
        if (!mqa_read(module->memory, index + sizeof header + middle * sizeof row, sizeof row, &row))
            return false;
        if (moved(index, row.start) <= address) {
            found = row;
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    function->start = moved(index, found.start);
    return found.description && read_description(module, moved(index, found.description), function) &&
           address - function->start < function->size;
}

struct cursor {
    const struct mqa_memory *memory;
    uint64_t address;
    bool failed;
};

static uint8_t take_byte(struct cursor *cursor)
{
    uint8_t byte = 0;
    cursor->failed = cursor->failed || !mqa_read(cursor->memory, cursor->address++, 1, &byte);
    return cursor->failed ? 0 : byte;
}

static uint64_t take_number(struct cursor *cursor)
{
    uint64_t number = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        uint8_t byte = take_byte(cursor);
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80))
            break;
    }
    return number;
}

bool mqa_visit_handlers(const struct mqa_module *module, const struct mqa_function *function,
                        bool (*visit)(void *context, uint64_t address), void *context)
{
    struct cursor cursor = {module->memory, function->handlers, false};
    if (!function->handlers)
        return true;
    if (take_byte(&cursor) != OMITTED) /* The handlers would be counted from another place than the start. */
        return false;
    if (take_byte(&cursor) != OMITTED)
        take_number(&cursor); /* Where the types are. */
    if (take_byte(&cursor) != ULEB128)
        return false;
    uint64_t size = take_number(&cursor), start = cursor.address;
    if (size > MAX_HANDLER_BYTES)
        return false;
    while (!cursor.failed && cursor.address - start < size) {
        take_number(&cursor); /* The start and the length of the calls that it covers. */
        take_number(&cursor);
        uint64_t handler = take_number(&cursor);
        take_number(&cursor);
        if (handler && !visit(context, function->start + handler))
            return false;
    }
    return !cursor.failed;
}

uint64_t mqa_slot_of_stub(const struct mqa_module *module, uint64_t address)
{
    uint8_t stub[MQA_STUB_BYTES];
    if (!mqa_is_code(module, address) || !mqa_read(module->memory, address, sizeof stub, stub))
        return 0;
    return module->memory->processor->slot_of_stub(stub, address);
}

uint64_t mqa_behind_stub(const struct mqa_module *module, uint64_t address)
{
    uint64_t slot = mqa_slot_of_stub(module, address), function;
    if (!slot)
        return address;
    return mqa_read(module->memory, slot, sizeof function, &function) ? function : 0;
}
