#include "types.h"
#include <dwarf.h>

#define MAX_NESTING 8

static bool definition_of(Dwarf_Die *type, Dwarf_Die *result)
{
    return dwarf_peel_type(type, result) == 0 &&
           (dwarf_tag(result) == DW_TAG_structure_type || dwarf_tag(result) == DW_TAG_union_type) &&
           dwarf_bytesize(result) > 0;
}

void mq_image_types(struct mq_image *image, mq_name_sink *sink, void *context)
{
    Dwarf_Addr bias;
    Dwarf_Die unit, entry, definition;
    Dwarf *dwarf = mq_image_dwarf(image, &bias);
    for (Dwarf_CU *cu = NULL; dwarf && dwarf_get_units(dwarf, cu, &cu, NULL, NULL, &unit, NULL) == 0;)
        for (int end = dwarf_child(&unit, &entry); !end; end = dwarf_siblingof(&entry, &entry)) {
            int tag = dwarf_tag(&entry);
            if ((tag == DW_TAG_typedef || tag == DW_TAG_structure_type || tag == DW_TAG_union_type) &&
                dwarf_diename(&entry) && definition_of(&entry, &definition))
                sink(context, dwarf_diename(&entry), dwarf_dieoffset(&entry));
        }
}

static void each_field(Dwarf_Die *structure, uint64_t base, int depth, mq_name_sink *sink,
                       void *context) /* NOLINT(misc-no-recursion) */
{
    Dwarf_Die member, type, definition;
    Dwarf_Attribute attribute;
    for (int end = dwarf_child(structure, &member); !end; end = dwarf_siblingof(&member, &member)) {
        Dwarf_Word offset = 0;
        if (dwarf_tag(&member) != DW_TAG_member ||
            (dwarf_attr(&member, DW_AT_data_member_location, &attribute) &&
             dwarf_formudata(&attribute, &offset) != 0))
            continue;
        if (dwarf_diename(&member))
            sink(context, dwarf_diename(&member), base + offset);
        else if (depth < MAX_NESTING &&
                 dwarf_formref_die(dwarf_attr(&member, DW_AT_type, &attribute), &type) &&
                 definition_of(&type, &definition))
            each_field(&definition, base + offset, depth + 1, sink, context);
    }
}

int mq_type_fields(struct mq_image *image, uint64_t key, mq_name_sink *sink, void *context)
{
    Dwarf_Addr bias;
    Dwarf_Die entry, definition;
    Dwarf *dwarf = mq_image_dwarf(image, &bias);
    if (!dwarf || !dwarf_offdie(dwarf, key, &entry) || !definition_of(&entry, &definition))
        return -1;
    each_field(&definition, 0, 0, sink, context);
    return dwarf_bytesize(&definition);
}
