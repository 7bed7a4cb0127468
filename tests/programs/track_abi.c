/* Prints each thing that the tracker assumes about this MPI and that its mpi.h contradicts. */
#include "abi.h"
#include <mpi.h>
#include <stdio.h>
#include <string.h>

#define CHECK(condition) ((condition) || puts(#condition))
#define SAME(member, constant) CHECK(mqt_abi.member == (__typeof__(mqt_abi.member))(constant))
#define HANDLE(member, constant) CHECK(mqt_abi.member == mqt_handle((mqt_word)(constant)))

int main(int argc, char **argv)
{
    CHECK(mqt_detect_abi());
    MPI_Init(&argc, &argv);
    CHECK(sizeof(MPI_Comm) == (mqt_abi.integer_handles ? 4 : sizeof(void *)));
    CHECK(sizeof(MPI_Request) == sizeof(MPI_Comm) && sizeof(MPI_Message) == sizeof(MPI_Comm));
    CHECK(sizeof(MPI_Win) == sizeof(MPI_Comm) && sizeof(MPI_File) == sizeof(void *));
    CHECK(sizeof(MPI_Count) == 8 && sizeof(MPI_Offset) == 8 && sizeof(MPI_Aint) == sizeof(mqt_word));
    CHECK(sizeof(MPI_Status) <= sizeof((struct mqt_call){0}.status));
    CHECK(MPI_MAX_OBJECT_NAME <= sizeof(mqt_long_name) && MPI_MAX_LIBRARY_VERSION_STRING <= 8192);
    CHECK(MPI_UNDEFINED < 0 && MPI_SUCCESS == 0);
    SAME(thread_levels[0], MPI_THREAD_SINGLE);
    SAME(thread_levels[1], MPI_THREAD_FUNNELED);
    SAME(thread_levels[2], MPI_THREAD_SERIALIZED);
    SAME(thread_levels[MQT_THREAD_MULTIPLE], MPI_THREAD_MULTIPLE);
    SAME(any_tag, MPI_ANY_TAG);
    SAME(any_source, MPI_ANY_SOURCE);
    SAME(proc_null, MPI_PROC_NULL);
    SAME(root, MPI_ROOT);
    SAME(lock_exclusive, MPI_LOCK_EXCLUSIVE);
    SAME(mode_nocheck, MPI_MODE_NOCHECK);
    SAME(last_argument_error, MPI_ERR_ARG);
    SAME(status_size, sizeof(MPI_Status));
    SAME(source_index, offsetof(MPI_Status, MPI_SOURCE) / sizeof(int));
    SAME(tag_index, offsetof(MPI_Status, MPI_TAG) / sizeof(int));
    SAME(in_place, MPI_IN_PLACE);
    SAME(status_ignore, MPI_STATUS_IGNORE);
    SAME(status_ignore, MPI_STATUSES_IGNORE);
    HANDLE(world, MPI_COMM_WORLD);
    HANDLE(self, MPI_COMM_SELF);
    HANDLE(null_comm, MPI_COMM_NULL);
    HANDLE(null_request, MPI_REQUEST_NULL);
    HANDLE(null_datatype, MPI_DATATYPE_NULL);
    HANDLE(null_group, MPI_GROUP_NULL);
#define REDUCTION(name) HANDLE(reductions[MQT_OP_##name - MQT_OP_MAX], MPI_##name)
    REDUCTION(MAX);
    REDUCTION(MIN);
    REDUCTION(SUM);
    REDUCTION(PROD);
    REDUCTION(LAND);
    REDUCTION(BAND);
    REDUCTION(LOR);
    REDUCTION(BOR);
    REDUCTION(LXOR);
    REDUCTION(BXOR);
    REDUCTION(MINLOC);
    REDUCTION(MAXLOC);
    REDUCTION(REPLACE);
    REDUCTION(NO_OP);
    for (int cancelled = 0; cancelled < 2; cancelled++) {
        MPI_Status status;
        memset(&status, cancelled ? 0 : 0xff, sizeof status);
        MPI_Status_set_cancelled(&status, cancelled);
        CHECK((mqt_int_at((mqt_word)&status, mqt_abi.cancelled_index) & 1) == cancelled);
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    CHECK(mqt_rejected(MPI_Send(&argc, 1, MPI_INT, 99, 0, MPI_COMM_WORLD), true));
    CHECK(!mqt_rejected(MPI_ERR_TRUNCATE, false) && !mqt_rejected(MPI_ERR_IN_STATUS, false) &&
          !mqt_rejected(MPI_ERR_OTHER, false));
    CHECK(mqt_rejected(MPI_ERR_TYPE, false) && !mqt_rejected(MPI_ERR_TYPE, true));
    puts("checked");
    return MPI_Finalize();
}
