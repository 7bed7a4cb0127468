#include "failures.h"
#include "abi.h"
#include "calls.h"
#include "hold.h"
#include "last_words.h"
#include "loader.h"
#include "signals.h"
#include <stdarg.h>
#include <stdlib.h>

enum { MPICH_FATAL = 0x54000000, STANDARD_FATAL = 0x141, LONGEST_ERROR = 8192, MOST_RECEIVES = 8 };

bool mqt_awaits_failure;

static struct {
    int (*initialized)(int *flag), (*finalized)(int *flag);
    int (*create)(mqt_code function, mqt_result *handler);
    int (*set)(mqt_word comm, mqt_word handler);
    int (*get)(mqt_word comm, void *handler);
    int (*free)(void *handler);
    int (*call)(mqt_word comm, int code);
    int (*describe)(int code, char *text, int *length);
    void (*open_mpi_fatal)(void *comm, int *code, ...);
} mpi;

/* The second stands for the fatal one where the program has set that, and the third where it has set none. */
static mqt_word fatal_handler, our_handler, our_default;

void mqt_give_up(const char *kind, int status)
{
    if (!mqt_begin_failure(kind))
        return;
    mqt_tell_number("status", status);
    mqt_tell_handled_signal();
    mqt_tell_last_words();
    mqt_hold();
}

/* These two calls may be made at any time, from any thread. */
static bool is_in_world(void)
{
    int has_started = 0, has_ended = 1;
    if (mqt_process && mqt_process->phase == MQT_FINALIZED)
        return false;
    if (mqt_process && mqt_active)
        return mqt_process->phase == MQT_RUNNING && !mqt_process->sessions;
    return mpi.initialized && mpi.finalized && mpi.initialized(&has_started) == 0 && has_started &&
           mpi.finalized(&has_ended) == 0 && !has_ended;
}

void mqt_exiting(int status)
{
    if (!mqt_can_hold())
        return;
    mqt_yield_to_failure();
    bool is_finalized = mqt_process && mqt_process->phase == MQT_FINALIZED;
    if (is_in_world() || (status && mqt_has_python_exception()))
        mqt_give_up("exit", status & 0xff);
    else if (is_finalized)
        mqt_tell_finished();
}

static void on_last_exit(int status, void *unused)
{
    (void)unused;
    mqt_exiting(status);
}

/* An exit handler that is set this early runs after every other, and after every destructor. Any of those
 * may call MPI_Finalize. */
__attribute__((constructor)) static void on_load(void)
{
    if (mqt_is_watched()) {
        on_exit(on_last_exit, NULL);
        mqt_listen_to_python();
    }
}

void mqt_await_failure(void)
{
    if (!mqt_open_notices())
        return;
    mpi.initialized = mqt_find_next("PMPI_Initialized");
    mpi.finalized = mqt_find_next("PMPI_Finalized");
    mqt_find_runtimes();
    mqt_guard_signals();
    mqt_awaits_failure = true;
}

static void tell_receive(const struct mqt_operation *operation)
{
    if (!operation || operation->kind != MQT_RECEIVE || operation->datatype_size < 0)
        return;
    const struct mqt_communicator *comm = mqt_pointer(operation->communicator);
    mqt_tell_number("receive", (int64_t)comm->handle);
    mqt_tell_number("peer", operation->peer);
    mqt_tell_number("tag", operation->tag);
    mqt_tell_number("count", operation->count);
    mqt_tell_number("size", operation->datatype_size);
    mqt_tell_text("datatype", operation->datatype);
}

static void hold_for_error(int code)
{
    static char text[LONGEST_ERROR];
    const struct mqt_call *call = mqt_self ? mqt_self->inside : NULL;
    int length = 0;
    if (!mqt_begin_failure("mpi-error"))
        return;
    if (mpi.describe(code, text, &length) == 0)
        mqt_tell_text("message", text);
    for (const struct mqt_operation *each = call ? call->operation : NULL; each; each = each->next)
        tell_receive(each);
    for (int i = 0; call && i < call->claim_count && i < MOST_RECEIVES; i++)
        tell_receive(call->claims[i]);
    mqt_hold();
}

static void on_error(void *comm, int *code, ...)
{
    mqt_word handle = mqt_handle_at((mqt_word)comm, 0);
    hold_for_error(*code);
    if (mpi.open_mpi_fatal) { /* It passes the name of the call, so its message can stay as it was. */
        va_list more;
        va_start(more, code);
        const char *function = va_arg(more, const char *);
        va_end(more);
        mpi.open_mpi_fatal(comm, code, function, NULL);
    }
    mpi.set(handle, fatal_handler);
    mpi.call(handle, *code);
}

static bool find_error_calls(void)
{
    mpi.create = mqt_find_next("PMPI_Comm_create_errhandler");
    mpi.set = mqt_find_next("PMPI_Comm_set_errhandler");
    mpi.get = mqt_find_next("PMPI_Comm_get_errhandler");
    mpi.free = mqt_find_next("PMPI_Errhandler_free");
    mpi.call = mqt_find_next("PMPI_Comm_call_errhandler");
    mpi.describe = mqt_find_next("PMPI_Error_string");
    return mpi.create && mpi.set && mpi.get && mpi.free && mpi.call && mpi.describe;
}

static mqt_word handler_of(mqt_word comm)
{
    mqt_result handler = {.pointer = 0};
    if (mpi.get(comm, &handler) != 0)
        return 0;
    mqt_word handle = mqt_handle_at((mqt_word)&handler, 0);
    mpi.free(&handler);
    return handle;
}

/* In MPICH, a communicator that has no handler set uses the world's current one, or else that of
 * MPI_COMM_SELF. */
static void on_default_error(void *comm, int *code, ...)
{
    mqt_word other = handler_of(mqt_abi.world) != our_default ? mqt_abi.world : mqt_abi.self;
    mqt_word handler = handler_of(other);
    if (handler != our_default && handler != our_handler && handler != fatal_handler)
        mpi.call(other, *code);
    else
        on_error(comm, code);
}

void mqt_catch_fatal_errors(void)
{
    enum { STANDARD_HANDLES = 0x1000 };
    mqt_result made = {.pointer = 0};
    if (!mqt_awaits_failure)
        return;
    mqt_guard_signals();
    if (!find_error_calls() || mpi.create((mqt_code)on_error, &made) != 0)
        return;
    if (mqt_abi.integer_handles) {
        fatal_handler = MPICH_FATAL;
    } else if (mqt_abi.world < STANDARD_HANDLES) {
        fatal_handler = STANDARD_FATAL;
    } else {
        fatal_handler = (mqt_word)mqt_find_in_mpi("ompi_mpi_errors_are_fatal");
        mpi.open_mpi_fatal = mqt_find_in_mpi("ompi_mpi_errors_are_fatal_comm_handler");
    }
    our_handler = our_default = mqt_handle_at((mqt_word)&made, 0);
    if (mqt_abi.integer_handles && mpi.create((mqt_code)on_default_error, &made) == 0)
        our_default = mqt_handle_at((mqt_word)&made, 0);
    const mqt_word predefined[] = {mqt_abi.world, mqt_abi.self}; /* The others inherit theirs. */
    for (size_t i = 0; i < sizeof predefined / sizeof *predefined; i++)
        if (fatal_handler && handler_of(predefined[i]) == fatal_handler)
            mpi.set(predefined[i], our_default);
}

mqt_word mqt_error_handler_to_set(mqt_word handler)
{
    return our_handler && mqt_handle(handler) == fatal_handler ? our_handler : handler;
}

/* The MPI counts the references to a handler, so it must hand out the fatal one itself. */
void mqt_hide_error_handler(mqt_word comm, void *handler)
{
    mqt_word ours = mqt_handle_at((mqt_word)handler, 0);
    if (!our_handler || (ours != our_handler && ours != our_default))
        return;
    mpi.free(handler);
    mpi.set(comm, fatal_handler);
    mpi.get(comm, handler);
    mpi.set(comm, ours);
}
