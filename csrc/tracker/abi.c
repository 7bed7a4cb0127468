#include "abi.h"
#include "loader.h"
#include <stdio.h>
#include <string.h>

struct mqt_abi mqt_abi;

static bool find_object(const char *name, mqt_word *handle)
{
    *handle = (mqt_word)mqt_find_in_mpi(name);
    return *handle;
}

static bool detect_open_mpi(struct mqt_abi *abi)
{
#define SYMBOL(upper, lower) "ompi_mpi_op_" #lower,
    static const char *const reductions[] = {MQT_REDUCTIONS(SYMBOL)};
    *abi = (struct mqt_abi){
        .handle_mask = UINTPTR_MAX,
        .thread_levels = {0, 1, 2, 3},
        .any_source = -1,
        .any_tag = -1,
        .proc_null = -2,
        .root = -4,
        .lock_exclusive = 1,
        .mode_nocheck = 1,
        .last_argument_error = 13,
        .class_mask = -1,
        .status_size = 4 * sizeof(int) + sizeof(size_t),
        .source_index = 0,
        .tag_index = 1,
        .cancelled_index = 3,
        .in_place = 1,
        .status_ignore = 0,
        .combiners = {0, 1, 2, 3, 5, 6, 8, 9, 18, 11, 12, 13, 17},
        .order_c = 0,
    };
    bool found = find_object("ompi_mpi_comm_world", &abi->world) &&
                 find_object("ompi_mpi_comm_self", &abi->self) &&
                 find_object("ompi_mpi_comm_null", &abi->null_comm) &&
                 find_object("ompi_request_null", &abi->null_request) &&
                 find_object("ompi_mpi_datatype_null", &abi->null_datatype) &&
                 find_object("ompi_mpi_group_null", &abi->null_group);
    for (int i = 0; found && i < MQT_REDUCTION_COUNT; i++)
        found = find_object(reductions[i], &abi->reductions[i]);
    find_object("ompi_request_empty", &abi->empty_request);
    abi->last_deleted = abi->self;
    return found;
}

static bool detect_mpich(struct mqt_abi *abi)
{
    *abi = (struct mqt_abi){
        .integer_handles = true,
        .handle_mask = UINT32_MAX,
        .thread_levels = {0, 1, 2, 3},
        .any_source = -2,
        .any_tag = -1,
        .proc_null = -1,
        .root = -3,
        .lock_exclusive = 234,
        .mode_nocheck = 1024,
        .last_argument_error = 12,
        .class_mask = 0x7f,
        .status_size = 5 * sizeof(int),
        .source_index = 2,
        .tag_index = 3,
        .cancelled_index = 1,
        .in_place = UINTPTR_MAX,
        .status_ignore = 1,
        .world = 0x44000000,
        .self = 0x44000001,
        .null_comm = 0x04000000,
        .null_request = 0x2c000000,
        .null_datatype = 0x0c000000,
        .null_group = 0x08000000,
        .combiners = {1, 2, 3, 4, 6, 7, 9, 10, 19, 12, 13, 14, 18},
        .order_c = 56,
    };
    abi->last_deleted = abi->world;
    for (int i = 0; i < MQT_REDUCTION_COUNT; i++)
        abi->reductions[i] = 0x58000001 + (mqt_word)i;
    /* The family's mpi.h names this function, so every member exports it. */
    return mqt_find_in_mpi("MPIR_Dup_fn");
}

/* The standard leaves open where a status says that it was cancelled, what an error's code holds, and which
 * requests share a handle. */
static bool detect_maker(struct mqt_abi *abi)
{
    mqt_name description = "";
    abi->Get_library_version =
        (__typeof__(abi->Get_library_version))mqt_find_next("PMPI_Get_library_version");
    mqt_describe_mpi(description);
    if (strncmp(description, "MPICH ", strlen("MPICH ")) == 0) {
        abi->class_mask = 0x7f;
        abi->cancelled_index = 4;
        abi->last_deleted = abi->world;
        return true;
    }
    if (strncmp(description, "Open MPI ", strlen("Open MPI ")) == 0) {
        abi->class_mask = -1;
        abi->cancelled_index = 3;
        abi->last_deleted = abi->self;
        return find_object("ompi_request_empty", &abi->empty_request);
    }
    return false;
}

static bool detect_standard(struct mqt_abi *abi)
{
    *abi = (struct mqt_abi){
        .handle_mask = UINTPTR_MAX,
        .thread_levels = {0, 1024, 2048, 4096},
        .any_source = -1,
        .any_tag = -2,
        .proc_null = -3,
        .root = -4,
        .lock_exclusive = 301,
        .mode_nocheck = 1024,
        .last_argument_error = 13,
        .status_size = 8 * sizeof(int),
        .source_index = 0,
        .tag_index = 1,
        .in_place = 1,
        .status_ignore = 0,
        .world = 0x101,
        .self = 0x102,
        .null_comm = 0x100,
        .null_request = 0x180,
        .null_datatype = 0x200,
        .null_group = 0x108,
        .combiners = {101, 102, 103, 104, 105, 106, 107, 108, 109, 110, 111, 112, 116},
        .order_c = 12,
        .reductions = {0x23, 0x22, 0x21, 0x24, 0x30, 0x28, 0x31, 0x29, 0x32, 0x2a, 0x38, 0x39, 0x3c, 0x3d},
    };
    int (*get_version)(int *major, int *minor) = (int (*)(int *, int *))mqt_find_next("PMPI_Abi_get_version");
    int major = 0, minor = 0;
    return get_version && get_version(&major, &minor) == 0 && major == 1 && detect_maker(abi);
}

bool mqt_detect_abi(void)
{
    /* The standard ABI is built from the same sources, and may export the same internals. */
    const char *path = mqt_mpi_path();
    if (!path)
        return false;
    bool is_standard = strstr(basename(path), "_abi");
    bool known =
        is_standard ? detect_standard(&mqt_abi) : detect_open_mpi(&mqt_abi) || detect_mpich(&mqt_abi);
#define FIND(name, parameters)                                                                               \
    mqt_abi.name = (__typeof__(mqt_abi.name))mqt_find_next("PMPI_" #name);                                   \
    known = known && mqt_abi.name;
    MQT_QUERIES(FIND)
    return known;
}

void mqt_find_check_queries(void)
{
    bool known = true;
    MQT_CHECK_QUERIES(FIND)
    mqt_abi.can_check_data = known;
    MQT_LARGE_QUERIES(FIND)
    if (!known)
        mqt_abi.Type_get_envelope_c = NULL, mqt_abi.Type_get_contents_c = NULL;
}

/* A part of Open MPI's ompi_request_t. What comes before it depends on the build. */
struct request_status {
    int source, tag, error, cancelled;
    size_t bytes;
    uintptr_t completion;
};

enum { REQUEST_COMPLETED = 1 };

/* The request that is complete from the start has a known status. */
void mqt_locate_request_status(void)
{
    enum { PROC_NULL = -2, ANY_TAG = -1, FARTHEST = 128 };
    for (size_t offset = 0; mqt_abi.empty_request && offset <= FARTHEST; offset += sizeof(size_t)) {
        const struct request_status *status = mqt_pointer(mqt_abi.empty_request + offset);
        if (status->source == PROC_NULL && status->tag == ANY_TAG &&
            status->completion == REQUEST_COMPLETED) {
            mqt_abi.request_status = offset;
            return;
        }
    }
}

bool mqt_has_failed_request(int count, mqt_word handles)
{
    enum { LOWEST_ADDRESS = 4096 }; /* Below it are the standard interface's constants. */
    for (int i = 0; i < count; i++) {
        mqt_word handle = mqt_handle_at(handles, i);
        const volatile struct request_status *status = mqt_pointer(handle + mqt_abi.request_status);
        if (handle >= LOWEST_ADDRESS && status->error && status->completion == REQUEST_COMPLETED)
            return true;
    }
    return false;
}

void mqt_describe_mpi(mqt_name description)
{
    enum { LONGEST_VERSION = 8192 };
    static const char *const products[][2] = {{"Open MPI", "Open MPI"},     {"Intel(R) MPI", "Intel MPI"},
                                              {"MVAPICH2", "MVAPICH2"},     {"MVAPICH", "MVAPICH"},
                                              {"CRAY MPICH", "Cray MPICH"}, {"MPICH", "MPICH"}};
    static char text[LONGEST_VERSION + 1];
    int length = 0;
    if (!mqt_abi.Get_library_version || mqt_abi.Get_library_version(text, &length) != 0)
        return;
    text[strcspn(text, "\n")] = '\0';
    for (size_t i = 0; i < sizeof products / sizeof *products; i++) {
        const char *version = strstr(text, products[i][0]);
        if (!version)
            continue;
        version += strlen(products[i][0]);
        version += strcspn(version, "0123456789");
        (void)snprintf(description, sizeof(mqt_name), "%s %.*s", products[i][1],
                       (int)strcspn(version, " \t,"), version);
        return;
    }
    (void)snprintf(description, sizeof(mqt_name), "%.*s", (int)sizeof(mqt_name) - 1, text);
}
