/* Objects of C, C++ and Fortran, as their debug information describes them. */
#ifndef MPIQUEUES_OBJECTS_H
#define MPIQUEUES_OBJECTS_H

#include "../expression.h"
#include "value.h"

#define MQ_MAX_DIMENSIONS 7

/* The frame in which objects are read. */
struct mq_context {
    struct mq_state state;
    struct mq_image *image;
    uint64_t address; /* The frame's, as the debug information gives it. */
    bool is_fortran;
};

struct mq_dimension {
    int64_t first, length, stride; /* The length is -1 where it is not known. */
};

/* One that lives in a register, or that the compiler only describes, has no address. */
struct mq_object {
    Dwarf_Die
        type; /* Without its typedefs and qualifiers. Of an array's elements, while it has dimensions. */
    bool has_address;
    uint64_t word; /* Its address, or else its value. */
    int dimension_count;
    struct mq_dimension dimensions[MQ_MAX_DIMENSIONS]; /* Those that have not been indexed yet. */
};

/* What a location attribute of a variable or a function says. */
bool mq_locate(struct mq_context *context, Dwarf_Die *die, unsigned attribute, struct mq_object *object);
/* False if the variable is optimised away, or its type is not described. */
bool mq_variable_object(struct mq_context *context, Dwarf_Die *variable, struct mq_object *object);
/* Moves `object` to one of its members, through a pointer if need be. */
bool mq_enter_member(struct mq_context *context, struct mq_object *object, const char *name);
/* Takes the path's steps from the object that its name stands for. */
void mq_follow(struct mq_context *context, struct mq_object *object, const struct mq_path *path,
               struct mq_value *value);

#endif
