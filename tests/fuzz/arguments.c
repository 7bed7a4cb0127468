/* libFuzzer target: the recovery of arguments, on hostile code, tables and stacks.
 *
 * An input is a `struct head` and then a function's code. A sound module is made around that code, which is
 * followed by a call. The head may then damage the module's headers, tables and stack. */
#include "../../csrc/arguments/recover.h"
#include <string.h>

enum {
    BASE = 0x400000,
    SIZE = 0x3000,
    INDEX = 0x100,
    DYNAMIC = 0x2400,
    DESCRIPTION = 0x120,
    HANDLERS = 0x160,
    LOADER = 0x180
};
enum { TOP = 0x1e0, CODE = 0x200, MAX_CODE = 0x2000 };

struct head {
    uint8_t choices, lost, has_handlers, is_moved, is_aarch64, unused;
    uint16_t registers[MQA_MAX_SAVED - 1]; /* Offsets into the module. */
    struct {
        uint16_t at;
        uint8_t bytes[2];
    } damage[8];
    uint8_t handlers[16];
};

static uint8_t image[SIZE];
static uint64_t base;

static bool read_memory(void *context, uint64_t address, size_t size, void *bytes)
{
    (void)context;
    return address - base < SIZE && size <= SIZE - (address - base) &&
           memcpy(bytes, image + (address - base), size);
}

#define PUT(at, type, ...) memcpy(image + (at), (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}))

/* The function ends by calling itself. Returns the size of the call. */
static size_t put_call(const struct mqa_processor *processor, size_t size)
{
    if (processor == &mqa_aarch64) {
        PUT(CODE + size, uint32_t, 0x94000000 | (-(uint32_t)size / 4 & 0x3ffffff), 0xd65f03c0);
        return 4;
    }
    PUT(CODE + size, uint8_t, 0xe8, 0, 0, 0, 0, 0xc3);
    PUT(CODE + size + 1, int32_t, -(int32_t)size - 5);
    return 5;
}

/* Returns the call's return address. */
static uint64_t make_module(const struct head *head, const struct mqa_processor *processor,
                            const uint8_t *code, size_t size)
{
    uint64_t linked = head->is_moved ? 0 : BASE;
    base = head->is_moved ? (uint64_t)BASE << 16 : BASE;
    memset(image, 0, sizeof image);
    size_t after_call = size + put_call(processor, size);
    PUT(0, Elf64_Ehdr,
        {.e_ident = ELFMAG "\2", .e_machine = processor->machine, .e_phoff = 64, .e_phnum = 3});
    PUT(64, Elf64_Phdr, {.p_type = PT_LOAD, .p_flags = PF_X, .p_vaddr = linked, .p_memsz = CODE + MAX_CODE},
        {.p_type = PT_GNU_EH_FRAME, .p_vaddr = linked + INDEX},
        {.p_type = PT_DYNAMIC, .p_vaddr = linked + DYNAMIC, .p_memsz = 64});
    /* The code also serves as the relocations, the symbols and their names. */
    PUT(DYNAMIC, uint64_t, DT_JMPREL, base + CODE, DT_PLTRELSZ, size, DT_SYMTAB, base + CODE, DT_STRTAB,
        base + CODE);
    PUT(INDEX, int32_t, 0x3b031b01, 0, 1, CODE - INDEX, DESCRIPTION - INDEX);
    PUT(DESCRIPTION, int32_t, 20, 0, CODE - DESCRIPTION - 8,
        (int32_t)after_call + (processor->pushes ? 1 : 4), head->has_handlers ? 4 : 0);
    PUT(DESCRIPTION + 17, int32_t, head->has_handlers ? HANDLERS - DESCRIPTION - 17 : 0);
    PUT(HANDLERS, uint8_t, 0xff, 0xff, 1);
    memcpy(image + HANDLERS + 3, head->handlers, sizeof head->handlers);
    PUT(LOADER, uint64_t, 1, base + LOADER + 16, base, 0, base + SIZE, 0);
    PUT(TOP - 8, uint64_t, base + CODE + after_call);
    memcpy(image + CODE, code, size);
    for (size_t i = 0; i < sizeof head->damage / sizeof *head->damage; i++)
        if (head->damage[i].at)
            memcpy(image + head->damage[i].at % CODE, head->damage[i].bytes, 2);
    return base + CODE + after_call;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct head head;
    struct mqa_call call;
    if (size < sizeof head || size - sizeof head > MAX_CODE)
        return 0;
    memcpy(&head, data, sizeof head);
    const struct mqa_processor *processor = head.is_aarch64 & 1 ? &mqa_aarch64 : &mqa_x86_64;
    uint64_t return_address = make_module(&head, processor, data + sizeof head, size - sizeof head);
    struct mqa_memory memory = {NULL, read_memory, base + LOADER, processor};
    struct mqa_frame frame = {.lost = head.lost};
    int top = processor->saved_count - 1;
    for (int i = 0; i < top; i++)
        frame.saved[i] = base + head.registers[i];
    if (!processor->pushes)
        frame.saved[top - 1] = return_address;
    frame.saved[top] = base + TOP;
    mqa_from_caller(&memory, &frame, ~0U, head.choices, &call);
    struct mqa_frame inner = frame;
    inner.program_counter = base + CODE + head.registers[0];
    mqa_from_callee(&memory, base + CODE, (struct mqa_frame[]){frame, inner}, 2, ~0U, head.choices, &call);
    return 0;
}
