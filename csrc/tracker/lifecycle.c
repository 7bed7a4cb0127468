#include "lifecycle.h"
#include "abi.h"
#include "calls.h"
#include "check/check.h"
#include "collectives.h"
#include "communicators.h"
#include "dump.h"
#include "failures.h"
#include "hold.h"
#include "modules.h"
#include "requests.h"
#include "sessions.h"
#include <stdlib.h>
#include <string.h>

bool mqt_synchronous;

bool mqt_starts_mpi(enum mqt_function function)
{
    return function == MQT_Init || function == MQT_Init_thread || function == MQT_Session_init;
}

bool mqt_prepare(enum mqt_function function)
{
    if (function == MQT_Session_init)
        mqt_note_session();
    if (mqt_starts_mpi(function))
        mqt_await_failure();
    if (!mqt_starts_mpi(function) || !mqt_create_state() || mqt_process->phase != MQT_NOT_INITIALIZED ||
        mqt_process->unknown_abi)
        return false;
    const char *synchronous = getenv("MPIQUEUES_SYNCHRONOUS");
    mqt_synchronous = synchronous && strcmp(synchronous, "1") == 0;
    mqt_arm_dump();
    if (!mqt_detect_abi()) {
        mqt_process->unknown_abi = true;
        return false;
    }
    mqt_process->integer_handles = mqt_abi.integer_handles;
    mqt_process->null_comm = mqt_abi.null_comm;
    mqt_process->null_request = mqt_abi.null_request;
    mqt_process->null_datatype = mqt_abi.null_datatype;
    mqt_process->null_group = mqt_abi.null_group;
    mqt_describe_mpi(mqt_process->mpi);
    MQT_PUBLISH(mqt_process->phase, MQT_INITIALIZING);
    return true;
}

static int copy_nothing(mqt_word comm, int key, void *extra, void *value, void *copy, int *flag)
{
    (void)comm, (void)key, (void)extra, (void)value, (void)copy;
    *flag = 0;
    return 0;
}

/* MPI_Finalize first deletes attributes, the oldest last, and their callbacks may communicate. So only from
 * here on is it the next collective on MPI_COMM_WORLD. */
static int on_finalize(void)
{
    mqt_yield_to_failure();
    struct mqt_call *call = mqt_self ? mqt_self->inside : NULL;
    if (!mqt_active) /* MPICH puts this off until the last session ends. */
        return 0;
    if (call && call->function == MQT_Finalize) {
        mqt_synchronize(call, MQT_COMM, mqt_abi.world);
        call->thread->progress++;
    }
    MQT_PUBLISH(mqt_process->phase, MQT_FINALIZING);
    if (mqt_checking) /* MPICH 5 aborts later in this call, if a message was never received. */
        mqt_finish_check();
    return 0;
}

static void activate(void)
{
    mqt_check_imports();
    mqt_start_check();
    mqt_active = true;
    MQT_PUBLISH(mqt_process->phase, MQT_RUNNING);
}

/* The level on record is the highest that the MPI has named, since the program may act on any of them.
 * In Open MPI, MPI_T_init_thread changes what MPI_Query_thread says afterwards, both up and down. */
void mqt_note_thread_level(int result, mqt_word provided)
{
    for (int i = 0; result == 0 && provided && i < MQT_THREAD_LEVELS; i++)
        if (mqt_abi.thread_levels[i] == mqt_int_at(provided, 0) && i > mqt_process->thread_level) {
            mqt_threaded |= i == MQT_THREAD_MULTIPLE;
            MQT_PUBLISH(mqt_process->thread_level, i);
        }
}

void mqt_initialized(int result, mqt_word provided)
{
    int level = 0, key = 0;
    if (result != 0 && !mqt_active)
        mqt_process->phase = MQT_NOT_INITIALIZED;
    if (result != 0 || mqt_has_world)
        return;
    mqt_has_world = true;
    mqt_note_thread_level(result, provided);
    mqt_note_thread_level(mqt_abi.Query_thread(&level), (mqt_word)&level);
    mqt_threaded |= mqt_process->thread_level == MQT_NONE;
    mqt_locate_request_status();
    mqt_add_predefined();
    if (mqt_abi.Comm_create_keyval((mqt_code)copy_nothing, (mqt_code)on_finalize, &key, NULL) == 0) {
        mqt_abi.Comm_set_attr(mqt_abi.last_deleted, key, NULL);
        mqt_abi.Comm_free_keyval(&key);
    }
    mqt_catch_fatal_errors();
    if (!mqt_active)
        activate();
}

void mqt_finalized(struct mqt_call *call, int result)
{
    mqt_finish(call, result, 0);
    if (result != 0)
        return;
    mqt_active = false;
    MQT_PUBLISH(mqt_process->phase, MQT_FINALIZED);
    if (mqt_checking)
        mqt_finish_check();
}

/* A session has a thread level of its own. */
void mqt_note_session(void)
{
    mqt_threaded = true;
    mqt_lock();
    if (mqt_create_state())
        mqt_process->sessions = true;
    mqt_unlock();
}

void mqt_session_opened(int result, mqt_word pointer)
{
    if (result == 0)
        mqt_add_session(mqt_handle_at(pointer, 0));
    if (mqt_active)
        return;
    int size = 0, rank = result == 0 ? mqt_rank_in_job(&size) : MQT_NONE;
    if (rank < 0) {
        mqt_process->phase = MQT_NOT_INITIALIZED;
        return;
    }
    mqt_process->world_rank = rank;
    mqt_process->world_size = size;
    activate();
}

void mqt_close_session(mqt_word pointer)
{
    if (pointer)
        mqt_remove_session(mqt_handle_at(pointer, 0));
}

/* The rank may yet start MPI again, so it does not count as finalized. */
void mqt_session_closed(void)
{
    if (mqt_has_world || mqt_has_sessions())
        return;
    mqt_active = false;
    MQT_PUBLISH(mqt_process->phase, MQT_NOT_INITIALIZED);
}
