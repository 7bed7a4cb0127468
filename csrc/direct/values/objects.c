#include "objects.h"
#include "globals.h"
#include <dwarf.h>
#include <inttypes.h>
#include <string.h>

#define MAX_DEPTH 8 /* Of base classes, and of the members in which a standard library hides a pointer. */
#define NO_MEMORY "is in memory that cannot be read"

static uint64_t number_of(Dwarf_Die *die, unsigned name, uint64_t otherwise)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    return dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &number) == 0 ? number : otherwise;
}

static bool is_record(Dwarf_Die *type)
{
    int tag = dwarf_tag(type);
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

static bool is_called(Dwarf_Die *type, const char *prefix)
{
    const char *name = dwarf_diename(type);
    return name && strncmp(name, prefix, strlen(prefix)) == 0;
}

/* A class with virtual functions is described in one compilation unit alone. */
static bool type_of(const struct mq_context *context, Dwarf_Die *die, Dwarf_Die *type)
{
    Dwarf_Attribute attribute;
    if (!dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), type) ||
        dwarf_peel_type(type, type) != 0)
        return false;
    if (is_record(type) && dwarf_hasattr(type, DW_AT_declaration) && dwarf_diename(type))
        mq_find_record(context->image, dwarf_diename(type), type);
    return true;
}

static uint64_t low_bits(uint64_t bits, uint64_t count)
{
    return count >= 64 ? bits : bits & ((UINT64_C(1) << count) - 1);
}

static int64_t sign_extended(uint64_t bits, uint64_t count)
{
    uint64_t sign = UINT64_C(1) << (count - 1);
    return (int64_t)((bits ^ sign) - sign);
}

static bool fetch(const struct mq_context *context, const struct mq_object *object, int size, uint64_t *bits)
{
    *bits = 0;
    if (size < 1 || size > 8)
        return false;
    if (object->has_address)
        return mq_process_recall(context->state.process, object->word, (size_t)size, bits);
    *bits = low_bits(object->word, 8 * (uint64_t)size);
    return true;
}

bool mq_locate(struct mq_context *context, Dwarf_Die *die, unsigned name, struct mq_object *object)
{
    Dwarf_Attribute attribute, entry;
    Dwarf_Block block;
    Dwarf_Op *ops;
    size_t count;
    if (!dwarf_attr(die, name, &attribute) ||
        dwarf_getlocation_addr(&attribute, context->address, &ops, &count, 1) != 1)
        return false;
    object->has_address = !mq_yields_value(ops, count);
    object->word = 0;
    if (count == 1 && ops->atom == DW_OP_implicit_value) {
        object->has_address = false;
        return dwarf_getlocation_implicit_value(&attribute, ops, &block) == 0 &&
               block.length <= sizeof object->word && memcpy(&object->word, block.data, block.length);
    }
    if (count != 1 || ops->atom != DW_OP_addrx)
        return mq_evaluate(&context->state, ops, count, false, &object->word);
    /* clang keeps addresses in a table. */
    if (dwarf_getlocation_attr(&attribute, ops, &entry) != 0 || dwarf_formaddr(&entry, &object->word) != 0)
        return false;
    object->word += context->state.bias;
    return true;
}

/* Its live copy may be in another module than the one that defines it. */
static bool locate_exported(const struct mq_context *context, Dwarf_Die *variable, struct mq_object *object)
{
    Dwarf_Attribute attribute;
    const char *symbol = dwarf_formstring(dwarf_attr_integrate(variable, DW_AT_linkage_name, &attribute));
    symbol = symbol ? symbol : dwarf_diename(variable);
    if (!symbol || !dwarf_hasattr_integrate(variable, DW_AT_external))
        return false;
    const struct mq_module *module = mq_process_find(context->state.process, symbol, &object->word);
    object->has_address = true;
    return module && (!dwarf_hasattr(variable, DW_AT_location) ||
                      mq_names_find(&module->image->exported, mq_name_key(symbol, strlen(symbol))));
}

static bool take_constant(Dwarf_Die *variable, struct mq_object *object)
{
    Dwarf_Attribute attribute;
    Dwarf_Block block;
    object->has_address = false;
    object->word = 0;
    if (!dwarf_attr_integrate(variable, DW_AT_const_value, &attribute))
        return false;
    if (dwarf_formblock(&attribute, &block) == 0)
        return block.length <= sizeof object->word && memcpy(&object->word, block.data, block.length);
    return dwarf_formudata(&attribute, &object->word) == 0;
}

bool mq_variable_object(struct mq_context *context, Dwarf_Die *variable, struct mq_object *object)
{
    *object = (struct mq_object){0};
    return type_of(context, variable, &object->type) &&
           (take_constant(variable, object) || locate_exported(context, variable, object) ||
            mq_locate(context, variable, DW_AT_location, object));
}

static bool integer_of(struct mq_context *context, Dwarf_Die *variable, int64_t *number)
{
    struct mq_object object;
    uint64_t bits;
    if (!mq_variable_object(context, variable, &object) ||
        !fetch(context, &object, dwarf_bytesize(&object.type), &bits))
        return false;
    *number = sign_extended(bits, 8 * (uint64_t)dwarf_bytesize(&object.type));
    return true;
}

/* A bound or the like: a constant, a variable, or an expression over the descriptor in `state.object`.
 * Without the attribute, `number` stays as it is. */
static bool take_property(struct mq_context *context, Dwarf_Die *die, unsigned name, int64_t *number)
{
    Dwarf_Attribute attribute;
    Dwarf_Die variable;
    Dwarf_Op *ops;
    size_t count;
    if (!dwarf_attr_integrate(die, name, &attribute))
        return true;
    if (dwarf_whatform(&attribute) == DW_FORM_exprloc)
        return dwarf_getlocation(&attribute, &ops, &count) == 0 &&
               mq_evaluate(&context->state, ops, count, false, (uint64_t *)number);
    if (dwarf_formref_die(&attribute, &variable))
        return integer_of(context, &variable, number);
    return dwarf_formudata(&attribute, (Dwarf_Word *)number) == 0;
}

static bool take_dimension(struct mq_context *context, Dwarf_Die *range, struct mq_dimension *dimension)
{
    int64_t last = 0;
    *dimension = (struct mq_dimension){.first = context->is_fortran, .length = -1};
    if (!take_property(context, range, DW_AT_lower_bound, &dimension->first) ||
        !take_property(context, range, DW_AT_byte_stride, &dimension->stride))
        return false;
    if (!dwarf_hasattr(range, DW_AT_upper_bound))
        take_property(context, range, DW_AT_count, &dimension->length);
    else if (take_property(context, range, DW_AT_upper_bound, &last) &&
             (__builtin_sub_overflow(last, dimension->first, &last) ||
              __builtin_add_overflow(last, 1, &dimension->length) || dimension->length < 0))
        dimension->length = 0;
    return true;
}

static int64_t size_of(Dwarf_Die *type)
{
    Dwarf_Word size = 0;
    return dwarf_aggregate_size(type, &size) == 0 ? (int64_t)size : 0;
}

static bool open_array(struct mq_context *context, struct mq_object *object, struct mq_value *value)
{
    Dwarf_Die array = object->type, range;
    int64_t is_there = 1, data = (int64_t)object->word;
    context->state.object = object->word;
    if (!object->has_address || !type_of(context, &array, &object->type) ||
        !take_property(context, &array, DW_AT_allocated, &is_there) ||
        !take_property(context, &array, DW_AT_associated, &is_there) ||
        !take_property(context, &array, DW_AT_data_location, &data))
        return mq_unreadable(value, "is optimised away");
    if (!is_there)
        return mq_unreadable(value, "is not allocated");
    for (int end = dwarf_child(&array, &range); !end; end = dwarf_siblingof(&range, &range))
        if (object->dimension_count == MQ_MAX_DIMENSIONS ||
            !take_dimension(context, &range, &object->dimensions[object->dimension_count++]))
            return mq_unreadable(value, "has bounds that cannot be read");
    uint64_t stride = (uint64_t)size_of(&object->type);
    for (int i = 0; i < object->dimension_count; i++) {
        struct mq_dimension *dimension =
            &object->dimensions[context->is_fortran ? i : object->dimension_count - 1 - i];
        dimension->stride = dimension->stride ? dimension->stride : (int64_t)stride;
        stride = dimension->length < 0 ? 0 : (uint64_t)dimension->stride * (uint64_t)dimension->length;
    }
    object->word = (uint64_t)data;
    return object->dimension_count || mq_unreadable(value, "has bounds that cannot be read");
}

static bool dereference(const struct mq_context *context, struct mq_object *object)
{
    uint64_t address;
    if (!fetch(context, object, sizeof address, &address) || !type_of(context, &object->type, &object->type))
        return false;
    object->has_address = true;
    object->word = address;
    return true;
}

static bool take_bit_field(const struct mq_context *context, Dwarf_Die *member, struct mq_object *object)
{
    uint64_t start = number_of(member, DW_AT_data_bit_offset, UINT64_MAX), bits;
    uint64_t width = number_of(member, DW_AT_bit_size, 0);
    object->word += start / 8;
    if (start == UINT64_MAX || !width || width > 56 ||
        !fetch(context, object, (int)(start % 8 + width + 7) / 8, &bits))
        return false;
    bits = low_bits(bits >> start % 8, width);
    bool is_signed = number_of(&object->type, DW_AT_encoding, DW_ATE_unsigned) == DW_ATE_signed;
    object->has_address = false;
    object->word = is_signed ? (uint64_t)sign_extended(bits, width) : bits;
    return true;
}

/* From its record's address to its own. That of a virtual base is an expression, which starts with the
 * former. */
static bool place_member(struct mq_context *context, Dwarf_Die *member, uint64_t *address)
{
    Dwarf_Attribute attribute;
    Dwarf_Op *ops, all[16] = {{.atom = DW_OP_push_object_address}};
    size_t count;
    if (!dwarf_attr(member, DW_AT_data_member_location, &attribute))
        return true;
    if (dwarf_getlocation(&attribute, &ops, &count) != 0 || count >= sizeof all / sizeof *all)
        return false;
    memcpy(all + 1, ops, count * sizeof *ops);
    context->state.object = *address;
    return mq_evaluate(&context->state, all, count + 1, false, address);
}

/* In the record, its bases and its nameless members. With `is_deep`, a pointer or a count in any of its
 * members. */
static bool find_member(struct mq_context *context, struct mq_object *object, /* NOLINT(misc-no-recursion) */
                        const char *name, bool is_deep, int depth)
{
    Dwarf_Die member;
    if (!is_record(&object->type) || !object->has_address || depth > MAX_DEPTH)
        return false;
    for (int is_nested = 0; is_nested <= 1; is_nested++)
        for (int end = dwarf_child(&object->type, &member); !end; end = dwarf_siblingof(&member, &member)) {
            int tag = dwarf_tag(&member);
            const char *own = dwarf_diename(&member);
            bool is_it = own && strcmp(own, name) == 0;
            if ((tag != DW_TAG_member && tag != DW_TAG_inheritance && tag != DW_TAG_variable) ||
                (is_nested ? own && !is_deep : !is_it))
                continue;
            if (tag == DW_TAG_variable || dwarf_hasattr(&member, DW_AT_declaration)) { /* It is static. */
                if (!is_nested)
                    return mq_variable_object(context, &member, object);
                continue;
            }
            struct mq_object inner = {.has_address = true, .word = object->word};
            if (!place_member(context, &member, &inner.word) || !type_of(context, &member, &inner.type) ||
                (dwarf_hasattr(&member, DW_AT_bit_size) && !take_bit_field(context, &member, &inner)))
                continue;
            if (is_nested ? find_member(context, &inner, name, is_deep, depth + 1)
                          : !is_deep || !is_record(&inner.type)) {
                *object = inner;
                return true;
            }
        }
    return false;
}

/* By its names in GNU's and in LLVM's standard library. */
static bool find_pointer(struct mq_context *context, struct mq_object *object, const char *gnu,
                         const char *llvm)
{
    return find_member(context, object, gnu, true, 0) || find_member(context, object, llvm, true, 0);
}

static bool open_vector(struct mq_context *context, struct mq_object *object, struct mq_value *value)
{
    struct mq_object end = *object;
    if (!find_pointer(context, object, "_M_start", "__begin_") ||
        !find_pointer(context, &end, "_M_finish", "__end_") || !dereference(context, object) ||
        !dereference(context, &end))
        return mq_unreadable(value, "is a vector that cannot be read");
    int64_t size = size_of(&object->type), span = (int64_t)(end.word - object->word);
    if (size <= 0 || span < 0 || span % size)
        return mq_unreadable(value, "is a vector that cannot be read");
    object->dimensions[object->dimension_count++] = (struct mq_dimension){0, span / size, size};
    return true;
}

/* Past references and the standard library's wrappers, to what the program means by the object. */
static bool unwrap(struct mq_context *context, struct mq_object *object, struct mq_value *value)
{
    for (int depth = 0; !object->dimension_count && depth < MAX_DEPTH; depth++) {
        Dwarf_Die *type = &object->type;
        int tag = dwarf_tag(type);
        if (tag == DW_TAG_array_type)
            return open_array(context, object, value);
        if (is_called(type, "vector<"))
            return open_vector(context, object, value);
        /* Fortran's pointers and allocatables stand for what they point to. */
        if (tag == DW_TAG_reference_type || tag == DW_TAG_rvalue_reference_type ||
            (tag == DW_TAG_pointer_type && context->is_fortran)) {
            if (!dereference(context, object) || !object->word)
                return mq_unreadable(value, context->is_fortran ? "is not allocated" : NO_MEMORY);
        } else if (!(is_called(type, "array<") && find_member(context, object, "_M_elems", false, 0)) &&
                   !(is_called(type, "atomic<") && find_member(context, object, "_M_i", false, 0)) &&
                   !(is_called(type, "shared_ptr<") && find_pointer(context, object, "_M_ptr", "__ptr_")) &&
                   !(is_called(type, "unique_ptr<") &&
                     find_pointer(context, object, "_M_head_impl", "__value_"))) {
            break;
        }
    }
    return true;
}

bool mq_enter_member(struct mq_context *context, struct mq_object *object, const char *name)
{
    if (object->dimension_count ||
        (dwarf_tag(&object->type) == DW_TAG_pointer_type && !dereference(context, object)))
        return false;
    if (find_member(context, object, name, false, 0))
        return true;
    /* gfortran keeps a polymorphic object behind this pointer. */
    return context->is_fortran && find_member(context, object, "_data", false, 0) &&
           dereference(context, object) && find_member(context, object, name, false, 0);
}

static bool enter_element(struct mq_context *context, struct mq_object *object, int64_t index,
                          struct mq_value *value)
{
    if (!object->dimension_count) {
        if (dwarf_tag(&object->type) != DW_TAG_pointer_type || !dereference(context, object))
            return mq_unreadable(value, "indexes what is neither an array nor a pointer to a known type");
        object->word += (uint64_t)index * (uint64_t)size_of(&object->type);
        return !index || size_of(&object->type) || mq_unreadable(value, "has bounds that cannot be read");
    }
    struct mq_dimension dimension = object->dimensions[0];
    uint64_t place = (uint64_t)index - (uint64_t)dimension.first;
    if (index < dimension.first || (dimension.length >= 0 && place >= (uint64_t)dimension.length))
        return mq_unreadable(value, "is out of bounds");
    if (place && !dimension.stride)
        return mq_unreadable(value, "has bounds that cannot be read");
    object->word += place * (uint64_t)dimension.stride;
    memmove(object->dimensions, object->dimensions + 1, (size_t)--object->dimension_count * sizeof dimension);
    return true;
}

/* A length of -1 stands for a C string's. */
static void read_string(const struct mq_context *context, uint64_t address, int64_t length,
                        struct mq_value *value)
{
    size_t wanted = length < 0 || length > MQ_LONGEST_STRING ? MQ_LONGEST_STRING : (size_t)length, done = 0;
    mq_set_value(value, MQ_STRING, "%s", "");
    while (done < wanted && !memchr(value->text, 0, done)) {
        size_t part = MQ_PAGE - (address + done) % MQ_PAGE;
        part = part < wanted - done ? part : wanted - done;
        if (!mq_process_recall(context->state.process, address + done, part, value->text + done)) {
            mq_unreadable(value, NO_MEMORY);
            return;
        }
        done += part;
    }
    value->text[done] = 0;
    done = strlen(value->text);
    while (context->is_fortran && done && value->text[done - 1] == ' ')
        value->text[--done] = 0;
    value->first = length;
    value->length = done == MQ_LONGEST_STRING && length > 0 ? length : (int64_t)done;
}

static bool is_character(Dwarf_Die *type)
{
    const char *name = dwarf_diename(type);
    return name && strcmp(name, "char") == 0;
}

static bool take_fortran_string(struct mq_context *context, struct mq_object *object, struct mq_value *value)
{
    Dwarf_Attribute attribute;
    Dwarf_Die variable;
    struct mq_object stored;
    int64_t length = dwarf_bytesize(&object->type);
    if (dwarf_formref_die(dwarf_attr(&object->type, DW_AT_string_length, &attribute), &variable))
        integer_of(context, &variable, &length);
    else if (mq_locate(context, &object->type, DW_AT_string_length, &stored) &&
             !fetch(context, &stored, sizeof length, (uint64_t *)&length))
        length = -1;
    if (length < 0 || !object->has_address)
        mq_unreadable(value, "is optimised away");
    else
        read_string(context, object->word, length, value);
    return true;
}

/* False if the object is not a string. */
static bool take_string(struct mq_context *context, struct mq_object *object, struct mq_value *value)
{
    struct mq_object target = *object;
    uint64_t words[2]; /* std::string's ABI: its characters and their count. */
    if (object->dimension_count) {
        if (object->dimension_count > 1 || !is_character(&object->type))
            return false;
        read_string(context, object->word, object->dimensions[0].length, value);
    } else if (dwarf_tag(&object->type) == DW_TAG_string_type) {
        return take_fortran_string(context, object, value);
    } else if (dwarf_tag(&object->type) == DW_TAG_pointer_type) {
        if (!dereference(context, &target) || !is_character(&target.type) || !target.word)
            return false;
        read_string(context, target.word, -1, value);
    } else {
        if (!is_called(&object->type, "basic_string<char,") || !object->has_address ||
            !mq_process_recall(context->state.process, object->word, sizeof words, words) ||
            !(dwarf_hasattr(&object->type, DW_AT_declaration) ||
              find_member(context, &target, "_M_string_length", false, 0)))
            return false;
        read_string(context, words[0], (int64_t)words[1], value);
    }
    return true;
}

static const char *enumerator(Dwarf_Die *type, uint64_t bits, int size)
{
    Dwarf_Die child;
    for (int end = dwarf_child(type, &child); !end; end = dwarf_siblingof(&child, &child))
        if (low_bits(number_of(&child, DW_AT_const_value, ~bits), 8 * (uint64_t)size) == bits)
            return dwarf_diename(&child);
    return NULL;
}

static void spell(Dwarf_Die *type, uint64_t bits, int size, struct mq_value *value)
{
    union {
        uint64_t bits;
        float narrow;
        double wide;
    } real = {bits};
    uint64_t width = 8 * (uint64_t)size, encoding = number_of(type, DW_AT_encoding, DW_ATE_signed);
    const char *name = dwarf_tag(type) == DW_TAG_enumeration_type ? enumerator(type, bits, size) : NULL;
    if (name)
        mq_set_value(value, MQ_SCALAR, "%s", name);
    else if (dwarf_tag(type) == DW_TAG_pointer_type)
        mq_set_value(value, MQ_POINTER, bits ? "%#" PRIx64 : "NULL", bits);
    else if (encoding == DW_ATE_boolean && (bits <= 1 || bits == low_bits(UINT64_MAX, width)))
        mq_set_value(value, MQ_SCALAR, bits ? "true" : "false"); /* Intel's Fortran sets all bits for true. */
    else if (encoding == DW_ATE_boolean)
        mq_unreadable(value, "has not been set");
    else if (encoding == DW_ATE_float && size == sizeof real.narrow)
        mq_set_real(value, real.narrow, 7);
    else if (encoding == DW_ATE_float && size == sizeof real.wide)
        mq_set_real(value, real.wide, 15);
    else if (encoding == DW_ATE_signed || encoding == DW_ATE_signed_char)
        mq_set_value(value, MQ_SCALAR, "%" PRId64, sign_extended(bits, width));
    else if (encoding == DW_ATE_unsigned || encoding == DW_ATE_unsigned_char)
        mq_set_value(value, MQ_SCALAR, "%" PRIu64, bits);
    else
        mq_unreadable(value, "is of a type that is not read");
}

static void describe(struct mq_context *context, struct mq_object *object, struct mq_value *value)
{
    Dwarf_Die member;
    uint64_t bits;
    int size =
        dwarf_tag(&object->type) == DW_TAG_pointer_type ? (int)sizeof bits : dwarf_bytesize(&object->type);
    if (take_string(context, object, value))
        return;
    if (object->dimension_count) {
        mq_set_value(value, MQ_SEQUENCE, "%s", "");
        value->first = object->dimensions[0].first;
        value->length = object->dimensions[0].length;
    } else if (is_record(&object->type)) {
        mq_set_value(value, MQ_RECORD, "%s", "");
        for (int end = dwarf_child(&object->type, &member); !end; end = dwarf_siblingof(&member, &member))
            if (dwarf_tag(&member) == DW_TAG_member && dwarf_diename(&member) &&
                !dwarf_hasattr(&member, DW_AT_artificial))
                mq_add_member(value, dwarf_diename(&member));
        if (strncmp(value->text, "_M_", 3) == 0 || !value->text[0])
            mq_unreadable(value, "is of a class whose contents are not read; try .size() or a member");
    } else if (fetch(context, object, size, &bits)) {
        spell(&object->type, bits, size, value);
    } else {
        mq_unreadable(value, size < 1 || size > 8 ? "is of a type that is not read" : NO_MEMORY);
    }
}

/* Moves to the number of items that a container of GNU's standard library keeps. */
static bool take_count(struct mq_context *context, struct mq_object *object)
{
    Dwarf_Die *type = &object->type;
    if (is_called(type, "map<") || is_called(type, "set<"))
        return find_member(context, object, "_M_node_count", true, 0);
    if (is_called(type, "unordered_"))
        return find_member(context, object, "_M_element_count", true, 0);
    return is_called(type, "list<") && find_member(context, object, "_M_size", true, 0);
}

/* Fortran's `size` counts the elements of all dimensions. */
static void take_length(struct mq_context *context, struct mq_object *object, bool is_of_text,
                        struct mq_value *value)
{
    bool is_counted = !object->dimension_count && take_count(context, object);
    describe(context, object, value);
    if (is_counted)
        return;
    if (value->kind == MQ_STRING && !is_of_text)
        value->length = value->first;
    else if (value->kind == MQ_STRING && value->length >= MQ_LONGEST_STRING)
        value->length = -1;
    for (int i = 1; context->is_fortran && i < object->dimension_count && value->length >= 0; i++)
        if (__builtin_mul_overflow(value->length, object->dimensions[i].length, &value->length))
            value->length = -1;
    if ((value->kind == MQ_SEQUENCE || value->kind == MQ_STRING) && value->length >= 0)
        mq_set_value(value, MQ_SCALAR, "%" PRId64, value->length);
    else if (value->kind != MQ_UNREADABLE)
        mq_unreadable(value, "has no length that can be read without calling the program");
}

void mq_follow(struct mq_context *context, struct mq_object *object, const struct mq_path *path,
               struct mq_value *value)
{
    for (const struct mq_step *step = path->steps; unwrap(context, object, value); step++) {
        if (step == path->steps + path->count) {
            describe(context, object, value);
        } else if (step->kind == MQ_LENGTH) {
            take_length(context, object, step->index != 0, value);
        } else if (step->kind == MQ_KEY) {
            mq_unreadable(value, "cannot be read without calling the program");
        } else if (step->kind == MQ_ELEMENT ? enter_element(context, object, step->index, value)
                                            : mq_enter_member(context, object, step->name)) {
            continue;
        } else if (step->kind == MQ_MEMBER) {
            mq_set_value(value, MQ_UNREADABLE, "names a member, %s, that is not there or cannot be read",
                         step->name);
        }
        return;
    }
}
