#include "types.h"
#include <dwarf.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define MAX_NESTING 8

struct text {
    char *start;
    size_t length, capacity; /* A length past the capacity means that it did not fit. */
};

static bool definition_of(Dwarf_Die *type, Dwarf_Die *result)
{
    return dwarf_peel_type(type, result) == 0 &&
           (dwarf_tag(result) == DW_TAG_structure_type || dwarf_tag(result) == DW_TAG_union_type) &&
           dwarf_bytesize(result) > 0;
}

void mq_image_load_types(struct mq_image *image)
{
    if (image->types_loaded)
        return;
    image->types_loaded = true;
    Dwarf_Addr bias;
    Dwarf_Die unit, entry, definition;
    Dwarf *dwarf = mq_image_dwarf(image, &bias);
    for (Dwarf_CU *cu = NULL; dwarf && dwarf_get_units(dwarf, cu, &cu, NULL, NULL, &unit, NULL) == 0;)
        for (int end = dwarf_child(&unit, &entry); !end; end = dwarf_siblingof(&entry, &entry)) {
            int tag = dwarf_tag(&entry);
            if (tag != DW_TAG_typedef && tag != DW_TAG_structure_type && tag != DW_TAG_union_type)
                continue;
            const char *name = dwarf_diename(&entry);
            if (name && definition_of(&entry, &definition))
                mq_names_add(&image->types, mq_name_key(name, strlen(name)), dwarf_dieoffset(&entry));
        }
}

static void write_field(struct text *text, const char *name, uint64_t offset)
{
    if (text->length < text->capacity)
        text->length += (size_t)snprintf(text->start + text->length, text->capacity - text->length,
                                         "%s %" PRIu64 "\n", name, offset);
}

static void write_fields(struct text *text, Dwarf_Die *structure, uint64_t base,
                         int depth) /* NOLINT(misc-no-recursion) */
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
            write_field(text, dwarf_diename(&member), base + offset);
        else if (depth < MAX_NESTING &&
                 dwarf_formref_die(dwarf_attr(&member, DW_AT_type, &attribute), &type) &&
                 definition_of(&type, &definition))
            write_fields(text, &definition, base + offset, depth + 1);
    }
}

size_t mq_image_layout(struct mq_image *image, const char *name, char *text, size_t capacity)
{
    Dwarf_Addr bias;
    Dwarf_Die entry, definition;
    mq_image_load_types(image);
    const struct mq_name *found = mq_names_find(&image->types, mq_name_key(name, strlen(name)));
    if (!found || !dwarf_offdie(mq_image_dwarf(image, &bias), found->value, &entry) ||
        !definition_of(&entry, &definition))
        return 0;
    struct text written = {text, (size_t)snprintf(text, capacity, "%d\n", dwarf_bytesize(&definition)),
                           capacity};
    write_fields(&written, &definition, 0, 0);
    return written.length < capacity ? written.length : 0;
}
