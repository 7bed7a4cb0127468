#include "variables.h"
#include "../places.h"
#include "globals.h"
#include "objects.h"
#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

#define MAX_NESTING 64

struct scope {
    struct mq_context context;
    Dwarf_Die unit;
    Dwarf_Die blocks[MAX_NESTING]; /* The function, and then its blocks that hold the frame's address. */
    int block_count;
};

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

static bool find_inner_block(Dwarf_Die *block, uint64_t address, Dwarf_Die *inner)
{
    for (int end = dwarf_child(block, inner); !end; end = dwarf_siblingof(inner, inner)) {
        int tag = dwarf_tag(inner);
        if ((tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) &&
            dwarf_haspc(inner, address) > 0)
            return true;
    }
    return false;
}

static bool open_scope(const struct mq_viewpoint *viewpoint, struct scope *scope)
{
    const struct mq_process *process = viewpoint->process;
    if (viewpoint->frame.module >= process->module_count)
        return false;
    const struct mq_module *module = &process->modules[viewpoint->frame.module];
    struct mq_context *context = &scope->context;
    Dwarf_Addr bias = 0;
    Dwarf *dwarf = mq_image_dwarf(module->image, &bias);
    *context = (struct mq_context){.state = {.process = process, .bias = module->bias + bias},
                                   .image = module->image,
                                   .address = viewpoint->frame.address - module->bias - bias};
    Dwarf_Die block, inner;
    struct mq_object base;
    if (!dwarf || !mq_find_unit(dwarf, context->address, &scope->unit) ||
        !mq_find_function(&scope->unit, context->address, &block))
        return false;
    context->is_fortran = is_fortran(dwarf_srclang(&scope->unit));
    take_registers(&context->state, &viewpoint->frame, &viewpoint->caller);
    if (mq_locate(context, &block, DW_AT_frame_base, &base))
        context->state.frame_base = base.word;
    scope->block_count = 0;
    for (int level = 0; level <= viewpoint->level && scope->block_count < MAX_NESTING; block = inner) {
        if (level == viewpoint->level)
            scope->blocks[scope->block_count++] = block;
        if (!find_inner_block(&block, context->address, &inner))
            break;
        level += dwarf_tag(&inner) == DW_TAG_inlined_subroutine;
    }
    return scope->block_count > 0;
}

static bool is_variable(Dwarf_Die *die)
{
    int tag = dwarf_tag(die);
    return tag == DW_TAG_variable || tag == DW_TAG_formal_parameter || tag == DW_TAG_constant;
}

static bool is_called(Dwarf_Die *die, const char *name)
{
    const char *own = is_variable(die) ? dwarf_diename(die) : NULL;
    return own && strcmp(own, name) == 0;
}

/* The definition of what a namespace or a class declares stands at the top of the unit, but is not seen
 * there. */
static bool find_in(Dwarf_Die *parent, const char *name, Dwarf_Die *found)
{
    Dwarf_Die child, common;
    for (int end = dwarf_child(parent, &child); !end; end = dwarf_siblingof(&child, &child)) {
        const char *own = dwarf_diename(&child);
        if (is_called(&child, name) && !dwarf_hasattr(&child, DW_AT_specification)) {
            *found = child;
            return true;
        }
        int tag = dwarf_tag(&child);
        bool is_open = tag == DW_TAG_common_block || (tag == DW_TAG_namespace && !own);
        for (int last = !is_open || dwarf_child(&child, &common); !last;
             last = dwarf_siblingof(&common, &common))
            if (is_called(&common, name)) {
                *found = common;
                return true;
            }
    }
    return false;
}

/* By `using namespace`, or Fortran's `use`. */
static bool find_imported(Dwarf_Die *parent, const char *name, Dwarf_Die *found)
{
    Dwarf_Attribute attribute;
    Dwarf_Die child, imported;
    for (int end = dwarf_child(parent, &child); !end; end = dwarf_siblingof(&child, &child))
        if (dwarf_tag(&child) == DW_TAG_imported_module &&
            dwarf_formref_die(dwarf_attr(&child, DW_AT_import, &attribute), &imported) &&
            find_in(&imported, name, found))
            return true;
    return false;
}

static void take_definition(Dwarf_Die *unit, Dwarf_Die *variable)
{
    Dwarf_Attribute attribute;
    Dwarf_Die child, declared;
    if (!dwarf_hasattr(variable, DW_AT_declaration))
        return;
    for (int end = dwarf_child(unit, &child); !end; end = dwarf_siblingof(&child, &child))
        if (dwarf_formref_die(dwarf_attr(&child, DW_AT_specification, &attribute), &declared) &&
            declared.addr == variable->addr) {
            *variable = child;
            return;
        }
}

/* In the namespaces and modules around the function's declaration, innermost first, and in what those import.
 * A variable of a function that contains it is another frame's, and `is_hosts` says so. */
static bool find_around(struct scope *scope, const char *name, Dwarf_Die *found, bool *is_hosts)
{
    Dwarf_Attribute attribute;
    Dwarf_Die function = scope->blocks[0], *around = NULL;
    dwarf_formref_die(dwarf_attr(&function, DW_AT_abstract_origin, &attribute), &function);
    dwarf_formref_die(dwarf_attr(&function, DW_AT_specification, &attribute), &function);
    int count = dwarf_getscopes_die(&function, &around);
    bool is_found = false;
    for (int i = scope->block_count - 1; i >= 0 && !is_found; i--)
        is_found = find_imported(&scope->blocks[i], name, found);
    for (int i = 1; i < count && !is_found && !*is_hosts; i++) {
        int tag = dwarf_tag(&around[i]);
        is_found = find_in(&around[i], name, found);
        *is_hosts = is_found && (tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block);
        is_found = !*is_hosts && (is_found || find_imported(&around[i], name, found));
    }
    free(around);
    if (is_found)
        take_definition(&scope->unit, found);
    return is_found;
}

/* One that an inlined copy has lost is still in the original, and still hides a global of its name. */
static bool find_local(struct scope *scope, const char *name, Dwarf_Die *found)
{
    Dwarf_Attribute attribute;
    Dwarf_Die original;
    for (int i = scope->block_count - 1; i >= 0; i--)
        if (find_in(&scope->blocks[i], name, found) ||
            (dwarf_formref_die(dwarf_attr(&scope->blocks[i], DW_AT_abstract_origin, &attribute), &original) &&
             find_in(&original, name, found)))
            return true;
    return false;
}

static bool find_member(struct scope *scope, const char *name, struct mq_object *object)
{
    Dwarf_Die owner;
    return find_local(scope, "this", &owner) && mq_variable_object(&scope->context, &owner, object) &&
           mq_enter_member(&scope->context, object, name);
}

/* Fortran passes an argument that is only to be written as it does any other. */
static void read_found(struct scope *scope, Dwarf_Die *variable, bool is_local, const struct mq_path *path,
                       struct mq_value *value)
{
    struct mq_object object;
    if (is_local && !dwarf_hasattr_integrate(variable, DW_AT_external) &&
        dwarf_decl_line(variable, &value->line) != 0)
        value->line = 1;
    if (!mq_variable_object(&scope->context, variable, &object)) {
        mq_unreadable(value, "is optimised away");
        return;
    }
    value->is_set = !value->line || !object.has_address ||
                    (dwarf_tag(variable) == DW_TAG_formal_parameter && !scope->context.is_fortran);
    mq_follow(&scope->context, &object, path, value);
}

void mq_read_variable(const struct mq_viewpoint *viewpoint, const struct mq_path *path,
                      struct mq_value *value)
{
    struct scope scope;
    struct mq_object object;
    Dwarf_Die variable;
    *value = (struct mq_value){.kind = MQ_NO_SUCH_NAME};
    if (!open_scope(viewpoint, &scope))
        return;
    bool is_qualified = strncmp(path->name, "::", 2) == 0, is_hosts = false;
    if (!is_qualified && find_local(&scope, path->name, &variable)) {
        read_found(&scope, &variable, true, path, value);
    } else if (!is_qualified && find_member(&scope, path->name, &object)) {
        value->is_set = true;
        mq_follow(&scope.context, &object, path, value);
    } else if ((!is_qualified && find_around(&scope, path->name, &variable, &is_hosts)) ||
               (!is_hosts &&
                mq_find_global(scope.context.image, path->name + (is_qualified ? 2 : 0), &variable))) {
        read_found(&scope, &variable, false, path, value);
    }
}

static bool is_handle(Dwarf_Die *variable)
{
    Dwarf_Attribute attribute;
    Dwarf_Die type;
    const char *name = dwarf_formref_die(dwarf_attr_integrate(variable, DW_AT_type, &attribute), &type)
                           ? dwarf_diename(&type)
                           : NULL;
    return name && strncmp(name, "MPI_", 4) == 0 && !strstr("MPI_Aint MPI_Count MPI_Offset", name);
}

void mq_each_local(const struct mq_viewpoint *viewpoint, mq_local_visitor *visit, void *context)
{
    struct scope scope;
    Dwarf_Die child;
    if (!open_scope(viewpoint, &scope))
        return;
    for (int i = 0; i < scope.block_count; i++)
        for (int end = dwarf_child(&scope.blocks[i], &child); !end; end = dwarf_siblingof(&child, &child)) {
            struct mq_path path = {.name = is_variable(&child) ? dwarf_diename(&child) : NULL};
            if (!path.name || dwarf_hasattr_integrate(&child, DW_AT_artificial) || is_handle(&child))
                continue;
            struct mq_value value = {0};
            read_found(&scope, &child, true, &path, &value);
            visit(context, path.name, &value);
        }
}
