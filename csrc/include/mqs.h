/* The binary interface of the MPI Forum's "MPI Message Queue Dumping Interface" (MQS). */
#ifndef MPIQUEUES_MQS_H
#define MPIQUEUES_MQS_H

#include <stddef.h>

#define MQS_COMPATIBILITY 2
#define MQS_NAME_SIZE 64 /* A name or a text line may fill this with no terminator. */
#define MQS_TEXT_LINES 5
#define MQS_LANGUAGE_C 'c'

typedef unsigned long mqs_address;
typedef long mqs_word;

/* The host's objects, opaque to a library. */
typedef struct mqs_image mqs_image;
typedef struct mqs_process mqs_process;
typedef struct mqs_type mqs_type;

enum { MQS_OK, MQS_NO_INFORMATION, MQS_END_OF_LIST, MQS_FIRST_USER_CODE = 100 };
enum { MQS_SENDS, MQS_RECEIVES, MQS_UNEXPECTED, MQS_QUEUES };
enum { MQS_PENDING, MQS_MATCHED, MQS_COMPLETE };

/* MPICH's form. Open MPI's has two more members, which its library fills in by itself. */
typedef struct {
    int short_size, int_size, long_size, long_long_size, pointer_size;
} mqs_type_sizes;

typedef struct {
    mqs_address unique_id;
    mqs_word rank, size;
    char name[MQS_NAME_SIZE];
} mqs_communicator;

typedef struct {
    int status;
    mqs_word peer, world_peer;
    int tag_is_wild;
    mqs_word tag, length;
    int system_buffer;
    mqs_address buffer;
    mqs_word actual_peer, actual_world_peer, actual_tag, actual_length;
    char text[MQS_TEXT_LINES][MQS_NAME_SIZE];
} mqs_operation;

typedef struct {
    void *(*allocate)(size_t size);
    void (*release)(void *memory);
    void (*print)(const char *format, ...);
    char *(*error_string)(int code);
    void (*put_image_info)(mqs_image *image, void *info);
    void *(*get_image_info)(mqs_image *image);
    void (*put_process_info)(mqs_process *process, void *info);
    void *(*get_process_info)(mqs_process *process);
} mqs_basic_callbacks;

typedef struct {
    void (*type_sizes)(mqs_process *process, mqs_type_sizes *sizes);
    /* `address` may be null, to ask only whether the name exists. */
    int (*find_function)(mqs_image *image, const char *name, int language, mqs_address *address);
    int (*find_symbol)(mqs_image *image, const char *name, mqs_address *address);
    mqs_type *(*find_type)(mqs_image *image, const char *name, int language);
    int (*field_offset)(mqs_type *type, const char *name); /* -1 if absent */
    int (*size_of)(mqs_type *type);
} mqs_image_callbacks;

typedef struct {
    int (*global_rank)(mqs_process *process);
    mqs_image *(*image)(mqs_process *process);
    int (*fetch)(mqs_process *process, mqs_address address, int size, void *bytes);
    void (*target_to_host)(mqs_process *process, const void *in, void *out, int size);
} mqs_process_callbacks;

/* Every entry point, as X(required, result, name, parameters). */
#define MQS_ENTRY_POINTS(X)                                                                                  \
    X(1, void, mqs_setup_basic_callbacks, (const mqs_basic_callbacks *callbacks))                            \
    X(1, int, mqs_version_compatibility, (void))                                                             \
    X(0, char *, mqs_version_string, (void))                                                                 \
    X(0, int, mqs_dll_taddr_width, (void))                                                                   \
    X(0, char *, mqs_dll_error_string, (int code))                                                           \
    X(1, int, mqs_setup_image, (mqs_image * image, const mqs_image_callbacks *callbacks))                    \
    X(1, int, mqs_image_has_queues, (mqs_image * image, char **message))                                     \
    X(0, void, mqs_destroy_image_info, (void *info))                                                         \
    X(1, int, mqs_setup_process, (mqs_process * process, const mqs_process_callbacks *callbacks))            \
    X(1, int, mqs_process_has_queues, (mqs_process * process, char **message))                               \
    X(0, void, mqs_destroy_process_info, (void *info))                                                       \
    X(1, int, mqs_update_communicator_list, (mqs_process * process))                                         \
    X(1, int, mqs_setup_communicator_iterator, (mqs_process * process))                                      \
    X(1, int, mqs_get_communicator, (mqs_process * process, mqs_communicator * communicator))                \
    X(0, int, mqs_get_comm_group, (mqs_process * process, int *world_ranks))                                 \
    X(1, int, mqs_next_communicator, (mqs_process * process))                                                \
    X(1, int, mqs_setup_operation_iterator, (mqs_process * process, int queue))                              \
    X(1, int, mqs_next_operation, (mqs_process * process, mqs_operation * operation))

#endif
