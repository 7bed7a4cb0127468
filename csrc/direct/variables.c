#include "variables.h"
#include "expression.h"
#include "places.h"
#include <dwarf.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define MAX_NESTING 64
#define MAX_MEMBER_DEPTH 2
#define MAX_STEPS 20000 /* Objects visited for one frame, while the rank is held. */

struct search {
    struct mq_state state;
    uint64_t address; /* The frame's, as the debug information gives it. */
    bool is_fortran;
    int level, line; /* Of the variable at hand. */
    bool is_global;
    size_t steps;
    struct mq_variable *found;
    size_t count, most;
};

/* Where an object is. One that lives in a register, or that the compiler only describes, has no address. */
struct object {
    bool has_address;
    uint64_t word; /* Its address, or else its value. */
};

static uint64_t number_of(Dwarf_Die *die, unsigned name, uint64_t otherwise)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    return dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &number) == 0 ? number : otherwise;
}

/* MPICH's handles are integers, but say no more than a pointer does. */
static bool is_handle(Dwarf_Die *type)
{
    static const char *const handles[] = {"MPI_Comm", "MPI_Request", "MPI_Datatype", "MPI_Group",
                                          "MPI_Win",  "MPI_Op",      "MPI_Info",     "MPI_Message"};
    const char *name = dwarf_diename(type);
    for (size_t i = 0; name && i < sizeof handles / sizeof *handles; i++)
        if (strcmp(name, handles[i]) == 0)
            return true;
    return false;
}

/* Without its typedefs and qualifiers. */
static bool type_of(Dwarf_Die *die, Dwarf_Die *type)
{
    Dwarf_Attribute attribute;
    return dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), type) && !is_handle(type) &&
           dwarf_peel_type(type, type) == 0;
}

static uint64_t low_bytes(uint64_t bits, int size)
{
    return size == 8 ? bits : bits & ((UINT64_C(1) << 8 * size) - 1);
}

static bool fetch(const struct search *search, struct object object, int size, uint64_t *bits)
{
    *bits = 0;
    if (size < 1 || size > 8)
        return false;
    if (object.has_address)
        return mq_process_recall(search->state.process, object.word, (size_t)size, bits);
    *bits = low_bytes(object.word, size);
    return true;
}

static const char *enumerator(Dwarf_Die *type, uint64_t bits, int size)
{
    Dwarf_Die child;
    for (int end = dwarf_child(type, &child); !end; end = dwarf_siblingof(&child, &child))
        if (low_bytes(number_of(&child, DW_AT_const_value, ~bits), size) == bits)
            return dwarf_diename(&child);
    return NULL;
}

static bool spell(Dwarf_Die *type, uint64_t bits, int size, char *text, size_t room)
{
    union {
        uint64_t bits;
        float narrow;
        double wide;
    } real = {bits};
    uint64_t sign = UINT64_C(1) << (8 * size - 1);
    uint64_t encoding = number_of(type, DW_AT_encoding, DW_ATE_signed);
    const char *name = dwarf_tag(type) == DW_TAG_enumeration_type ? enumerator(type, bits, size) : NULL;
    if (name)
        return snprintf(text, room, "%s", name) > 0;
    if (encoding == DW_ATE_boolean) /* Intel's Fortran has all bits set for true. Others were never set. */
        return (bits <= 1 || bits == low_bytes(UINT64_MAX, size)) &&
               snprintf(text, room, bits ? "true" : "false") > 0;
    if (encoding == DW_ATE_float && size == sizeof real.narrow)
        return snprintf(text, room, "%.7g", (double)real.narrow) > 0;
    if (encoding == DW_ATE_float && size == sizeof real.wide)
        return snprintf(text, room, "%.15g", real.wide) > 0;
    if (encoding == DW_ATE_signed || encoding == DW_ATE_signed_char)
        return snprintf(text, room, "%" PRId64, (int64_t)((bits ^ sign) - sign)) > 0;
    if (encoding == DW_ATE_unsigned || encoding == DW_ATE_unsigned_char)
        return snprintf(text, room, "%" PRIu64, bits) > 0;
    return false;
}

static void add_scalar(struct search *search, const char *name, Dwarf_Die *type, struct object object,
                       int depth)
{
    struct mq_variable *variable = &search->found[search->count];
    int size = dwarf_bytesize(type);
    uint64_t bits;
    *variable = (struct mq_variable){
        .level = search->level, .line = search->line, .is_local = !depth && !search->is_global};
    if (fetch(search, object, size, &bits) &&
        spell(type, bits, size, variable->value, sizeof variable->value) &&
        snprintf(variable->name, sizeof variable->name, "%s", name) > 0)
        search->count++;
}

static bool is_record(Dwarf_Die *type)
{
    return dwarf_tag(type) == DW_TAG_structure_type || dwarf_tag(type) == DW_TAG_class_type;
}

/* NOLINTBEGIN(misc-no-recursion): `depth` bounds each of these. */
static void add_object(struct search *search, const char *name, Dwarf_Die *type, struct object object,
                       int depth);

static void add_members(struct search *search, const char *owner, const char *joint, Dwarf_Die *record,
                        uint64_t address, int depth)
{
    Dwarf_Die member, type;
    char name[sizeof search->found->name];
    if (depth >= MAX_MEMBER_DEPTH)
        return;
    for (int end = dwarf_child(record, &member); !end; end = dwarf_siblingof(&member, &member)) {
        int tag = dwarf_tag(&member);
        if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) || dwarf_hasattr(&member, DW_AT_bit_size))
            continue;
        uint64_t offset = number_of(&member, DW_AT_data_member_location, UINT64_MAX);
        const char *own = dwarf_diename(&member);
        if (offset == UINT64_MAX || !type_of(&member, &type))
            continue;
        if (tag == DW_TAG_inheritance)
            add_members(search, owner, joint, &type, address + offset, depth + 1);
        else if (own && snprintf(name, sizeof name, "%s%s%s", owner, search->is_fortran ? "%" : joint, own) <
                            (int)sizeof name)
            add_object(search, name, &type, (struct object){true, address + offset}, depth + 1);
    }
}

static void add_object(struct search *search, const char *name, Dwarf_Die *type, struct object object,
                       int depth)
{
    Dwarf_Die target;
    uint64_t address;
    int tag = dwarf_tag(type);
    if (search->count == search->most || ++search->steps > MAX_STEPS)
        return;
    if (tag == DW_TAG_base_type || tag == DW_TAG_enumeration_type)
        add_scalar(search, name, type, object, depth);
    else if (is_record(type) && object.has_address)
        add_members(search, name, ".", type, object.word, depth);
    if ((tag != DW_TAG_pointer_type && tag != DW_TAG_reference_type) || !type_of(type, &target) ||
        !fetch(search, object, sizeof address, &address))
        return;
    if (is_record(&target))
        add_members(search, name, tag == DW_TAG_pointer_type ? "->" : ".", &target, address, depth);
    else if (tag == DW_TAG_reference_type && dwarf_tag(&target) == DW_TAG_base_type)
        add_scalar(search, name, &target, (struct object){true, address}, depth);
}

static bool locate(struct search *search, Dwarf_Die *die, unsigned name, struct object *object)
{
    Dwarf_Attribute attribute, entry;
    Dwarf_Op *ops;
    size_t count;
    if (!dwarf_attr(die, name, &attribute) ||
        dwarf_getlocation_addr(&attribute, search->address, &ops, &count, 1) != 1)
        return false;
    object->has_address = !mq_yields_value(ops, count);
    if (count != 1 || ops->atom != DW_OP_addrx)
        return mq_evaluate(&search->state, ops, count, false, &object->word);
    /* clang keeps addresses in a table. */
    if (dwarf_getlocation_attr(&attribute, ops, &entry) != 0 || dwarf_formaddr(&entry, &object->word) != 0)
        return false;
    object->word += search->state.bias;
    return true;
}

/* Its live copy may be in another module than the one that defines it. */
static bool locate_exported(struct search *search, Dwarf_Die *variable, const char *name,
                            struct object *object)
{
    Dwarf_Attribute attribute;
    const char *symbol = dwarf_formstring(dwarf_attr_integrate(variable, DW_AT_linkage_name, &attribute));
    symbol = symbol ? symbol : name;
    if (!dwarf_hasattr_integrate(variable, DW_AT_external))
        return false;
    const struct mq_module *module = mq_process_find(search->state.process, symbol, &object->word);
    object->has_address = true;
    return module && mq_names_find(&module->image->exported, mq_name_key(symbol, strlen(symbol)));
}

static void add_variable(struct search *search, Dwarf_Die *variable)
{
    Dwarf_Die type;
    struct object object;
    const char *name = dwarf_diename(variable);
    if (!name || (dwarf_hasattr_integrate(variable, DW_AT_artificial) && strcmp(name, "this") != 0))
        return;
    search->line = (int)number_of(variable, DW_AT_decl_line, 0);
    if (type_of(variable, &type) && (locate_exported(search, variable, name, &object) ||
                                     locate(search, variable, DW_AT_location, &object)))
        add_object(search, name, &type, object, 0);
}

static void add_scope(struct search *search, Dwarf_Die *scope, int depth)
{
    Dwarf_Die child, inner;
    bool has_inner = false;
    for (int end = dwarf_child(scope, &child); !end; end = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter) {
            add_variable(search, &child);
        } else if ((tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) &&
                   dwarf_haspc(&child, search->address) > 0) {
            inner = child;
            has_inner = true;
        } else if ((tag == DW_TAG_module || tag == DW_TAG_common_block) && depth < MAX_NESTING) {
            add_scope(search, &child, depth + 1);
        }
    }
    if (has_inner && depth < MAX_NESTING) {
        search->level += dwarf_tag(&inner) == DW_TAG_inlined_subroutine;
        add_scope(search, &inner, depth + 1);
    }
}
/* NOLINTEND(misc-no-recursion) */

/* A call may have changed every register but those that a callee must preserve. */
static void take_registers(struct mq_state *state, const struct mq_frame *frame,
                           const struct mq_frame *caller)
{
    state->unusable = UINT64_MAX;
    for (int i = 0; i < MQ_SAVED_COUNT; i++) {
        state->registers[mq_saved_registers[i]] = frame->saved[i];
        if (!(frame->lost >> i & 1U))
            state->unusable &= ~MQ_BIT(mq_saved_registers[i]);
        if (mq_saved_registers[i] == MQ_STACK_POINTER)
            state->cfa = caller->saved[i];
    }
}

static bool is_fortran(int language)
{
    return language == DW_LANG_Fortran77 || language == DW_LANG_Fortran90 || language == DW_LANG_Fortran95 ||
           language == DW_LANG_Fortran03 || language == DW_LANG_Fortran08;
}

size_t mq_variables(const struct mq_process *process, const struct mq_frame *frame,
                    const struct mq_frame *caller, struct mq_variable *variables, size_t most)
{
    if (frame->module >= process->module_count)
        return 0;
    const struct mq_module *module = &process->modules[frame->module];
    Dwarf_Addr bias = 0;
    Dwarf_Die unit, function;
    Dwarf *dwarf = mq_image_dwarf(module->image, &bias);
    struct search search = {
        .state = {.process = process, .bias = module->bias + bias}, .found = variables, .most = most};
    search.address = frame->address - search.state.bias;
    if (!dwarf || !mq_find_unit(dwarf, search.address, &unit) ||
        !mq_find_function(&unit, search.address, &function))
        return 0;
    search.is_fortran = is_fortran(dwarf_srclang(&unit));
    take_registers(&search.state, frame, caller);
    struct object base;
    if (locate(&search, &function, DW_AT_frame_base, &base))
        search.state.frame_base = base.word;
    add_scope(&search, &function, 0);
    search.level = 0;
    search.is_global = true;
    add_scope(&search, &unit, 0);
    return search.count;
}
