#include "globals.h"
#include <dwarf.h>
#include <string.h>

#define MAX_NESTING 16
#define AMBIGUOUS UINT64_MAX

static bool holds_globals(Dwarf_Die *die)
{
    int tag = dwarf_tag(die);
    return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_common_block;
}

/* Many units describe what one header declares. */
static bool is_same_declaration(Dwarf_Die *one, Dwarf_Die *other)
{
    int lines[2] = {0};
    dwarf_decl_line(one, &lines[0]);
    dwarf_decl_line(other, &lines[1]);
    return lines[0] == lines[1];
}

static void add(Dwarf *dwarf, struct mq_names *names, Dwarf_Die *die)
{
    Dwarf_Die earlier;
    const char *name = dwarf_diename(die);
    if (!name)
        return;
    struct mq_name key = mq_name_key(name, strlen(name));
    struct mq_name *known = (struct mq_name *)mq_names_find(names, key);
    if (!known)
        mq_names_add(names, key, dwarf_dieoffset(die));
    else if (known->value != AMBIGUOUS &&
             !(dwarf_offdie(dwarf, known->value, &earlier) && is_same_declaration(&earlier, die)))
        known->value = AMBIGUOUS;
}

static void add_all(struct mq_image *image, Dwarf *dwarf, Dwarf_Die *parent, /* NOLINT(misc-no-recursion) */
                    int depth)
{
    Dwarf_Die child;
    for (int end = dwarf_child(parent, &child); !end; end = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_variable && dwarf_hasattr(&child, DW_AT_location) &&
            dwarf_hasattr_integrate(&child, DW_AT_external))
            add(dwarf, &image->globals, &child);
        else if ((tag == DW_TAG_structure_type || tag == DW_TAG_class_type) &&
                 !dwarf_hasattr(&child, DW_AT_declaration))
            add(dwarf, &image->records, &child);
        else if (holds_globals(&child) && depth < MAX_NESTING)
            add_all(image, dwarf, &child, depth + 1);
    }
}

static bool find(struct mq_image *image, const struct mq_names *names, const char *name, Dwarf_Die *found)
{
    Dwarf_Addr bias;
    Dwarf_Die unit;
    Dwarf *dwarf = mq_image_dwarf(image, &bias);
    for (Dwarf_CU *cu = NULL;
         dwarf && !image->globals_loaded && dwarf_get_units(dwarf, cu, &cu, NULL, NULL, &unit, NULL) == 0;)
        add_all(image, dwarf, &unit, 0);
    image->globals_loaded = true;
    const struct mq_name *entry = mq_names_find(names, mq_name_key(name, strlen(name)));
    return entry && entry->value != AMBIGUOUS && dwarf_offdie(dwarf, entry->value, found);
}

bool mq_find_global(struct mq_image *image, const char *name, Dwarf_Die *found)
{
    return find(image, &image->globals, name, found);
}

bool mq_find_record(struct mq_image *image, const char *name, Dwarf_Die *found)
{
    return find(image, &image->records, name, found);
}
