/* What mpi.h would have said, for three binary interfaces: Open MPI's, the MPICH family's, and MPI 5's
 * standard one as those two provide it. */
#ifndef MPIQUEUES_TRACKER_ABI_H
#define MPIQUEUES_TRACKER_ABI_H

#include "functions.h"
#include "state.h"

enum { MQT_UNDEFINED = -32766, MQT_THREAD_LEVELS = 4, MQT_THREAD_MULTIPLE = 3 };

/* A handle that the MPI writes. */
typedef union {
    uint32_t integer;
    mqt_word pointer;
} mqt_result;

/* The calls that the tracker makes for itself. All are local. */
/* clang-format off */
#define MQT_QUERIES(X) \
    X(Query_thread, (int *level)) \
    X(Get_library_version, (char *text, int *length)) \
    X(Comm_rank, (mqt_word comm, int *rank)) \
    X(Comm_test_inter, (mqt_word comm, int *flag)) \
    X(Comm_group, (mqt_word comm, mqt_result *group)) \
    X(Comm_remote_group, (mqt_word comm, mqt_result *group)) \
    X(Comm_get_name, (mqt_word comm, char *name, int *length)) \
    X(Comm_get_parent, (mqt_result *comm)) \
    X(Comm_create_keyval, (mqt_code copy, mqt_code delete, int *key, void *extra)) \
    X(Comm_set_attr, (mqt_word comm, int key, void *value)) \
    X(Comm_free_keyval, (int *key)) \
    X(Group_size, (mqt_word group, int *size)) \
    X(Group_rank, (mqt_word group, int *rank)) \
    X(Group_translate_ranks, (mqt_word group, int count, const int *ranks, mqt_word other, int *translated)) \
    X(Group_free, (mqt_result *group)) \
    X(Type_size_x, (mqt_word type, int64_t *size)) \
    X(Type_get_name, (mqt_word type, char *name, int *length))

/* Those that only the check makes. */
#define MQT_CHECK_QUERIES(X) \
    X(Type_get_extent_x, (mqt_word type, int64_t *low, int64_t *extent)) \
    X(Type_get_true_extent_x, (mqt_word type, int64_t *low, int64_t *extent)) \
    X(Type_get_envelope, (mqt_word type, int *integers, int *addresses, int *types, int *combiner)) \
    X(Type_get_contents, (mqt_word type, int, int, int, int *integers, intptr_t *addresses, void *types)) \
    X(Type_free, (mqt_result *type)) \
    X(Grequest_start, (mqt_code query, mqt_code free, mqt_code cancel, void *extra, mqt_result *request)) \
    X(Grequest_complete, (mqt_word request)) \
    X(Request_get_status, (mqt_word request, int *flag, mqt_word status)) \
    X(Request_free, (mqt_result *request))
/* And those that are null in an MPI without large counts. */
#define MQT_LARGE_QUERIES(X) \
    X(Type_get_envelope_c, (mqt_word type, int64_t *, int64_t *, int64_t *, int64_t *, int *combiner)) \
    X(Type_get_contents_c, (mqt_word type, int64_t, int64_t, int64_t, int64_t, int *, intptr_t *, int64_t *, void *))

/* How a datatype was made. The others are predefined types of Fortran 90, and pairs. */
enum mqt_combiner {
    MQT_NAMED, MQT_DUP, MQT_CONTIGUOUS, MQT_VECTOR, MQT_HVECTOR, MQT_INDEXED, MQT_HINDEXED, MQT_INDEXED_BLOCK,
    MQT_HINDEXED_BLOCK, MQT_STRUCT, MQT_SUBARRAY, MQT_DARRAY, MQT_RESIZED, MQT_OTHER_COMBINER,
};
/* clang-format on */

struct mqt_abi {
    bool integer_handles;
    mqt_word handle_mask;
    int thread_levels[MQT_THREAD_LEVELS];
    int any_source, any_tag, proc_null, root;
    int lock_exclusive, mode_nocheck;
    int last_argument_error, class_mask;
    size_t status_size;
    int source_index, tag_index, cancelled_index; /* In a status, as an array of ints. */
    mqt_word in_place, status_ignore;
    mqt_word world, self, null_comm, null_request, null_datatype, null_group, empty_request;
    size_t request_status; /* Where Open MPI's request holds its status, or 0. */
    mqt_word last_deleted; /* The last communicator whose attributes go before MPI_Finalize waits. */
    mqt_word reductions[MQT_REDUCTION_COUNT];
    int combiners[MQT_OTHER_COMBINER], order_c;
    bool can_check_data;                               /* It has all of MQT_CHECK_QUERIES. */
#define QUERY(name, parameters) int(*name) parameters; /* NOLINT(bugprone-macro-parentheses) */
    MQT_QUERIES(QUERY)
    MQT_CHECK_QUERIES(QUERY)
    MQT_LARGE_QUERIES(QUERY)
#undef QUERY
};

MQT_SHARED struct mqt_abi mqt_abi;

/* Fills in `mqt_abi`, or returns false for an interface that is not known. Needs no MPI_Init. */
bool mqt_detect_abi(void);
/* Fills in what only the check needs. */
void mqt_find_check_queries(void);
/* Fills in `request_status`, after MPI_Init. */
void mqt_locate_request_status(void);
/* Whether any of these requests is seen to have ended in an error already. It makes no call. */
bool mqt_has_failed_request(int count, mqt_word handles);
/* Such as "MPICH 4.0.2". */
void mqt_describe_mpi(mqt_name description);

MQT_INLINE mqt_word mqt_handle(mqt_word argument)
{
    return argument & mqt_abi.handle_mask;
}

MQT_INLINE mqt_word mqt_handle_at(mqt_word array, int index)
{
    return mqt_abi.integer_handles ? ((const uint32_t *)array)[index] : ((const mqt_word *)array)[index];
}

MQT_INLINE int mqt_int_at(mqt_word array, int index)
{
    return ((const int *)array)[index];
}

/* Whether an error is about an argument, so that the call did nothing. A call that has taken a message may
 * also give MPI_ERR_TYPE, if that does not fit the datatype. */
MQT_INLINE bool mqt_rejected(int result, bool may_have_received)
{
    enum { ERR_TYPE = 3 };
    int class = result & mqt_abi.class_mask;
    return class >= 1 && class <= mqt_abi.last_argument_error && !(may_have_received && class == ERR_TYPE);
}

#endif
