#include "entry.h"
#include "behaviour.h"
#include "layers.h"
#include "lifecycle.h"
#include "memory.h"
#include "modules.h"
#include "python_sites.h"
#include "requests.h"
#include "shortcuts.h"
#include "sites.h"
#include "windows.h"
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

static pthread_key_t exit_key;
static bool has_exit_key;

mqt_code mqt_hot[MQT_FUNCTION_COUNT][2];

mqt_code mqt_resolve_hot(enum mqt_function function, enum mqt_door door)
{
    if (!mqt_active || mqt_checking)
        return NULL;
    mqt_next(function, door);
    mqt_code code = mqt_direct(function, door);
    if (code)
        __atomic_store_n(&mqt_hot[function][door], code, __ATOMIC_RELAXED);
    return code;
}

/* An error handler that throws or jumps leaves its calls on record, as does a cancelled thread. */
static void abandon_below(struct mqt_thread *thread, uintptr_t frame)
{
    for (struct mqt_call *call; (call = thread->inside) && call->floor < frame;) {
        thread->inside = call->outer;
        MQT_PUBLISH(thread->call, mqt_address(call->outer));
        call->stamp = ++thread->stamp;
        mqt_abandon(call);
        mqt_abandon_epoch(call);
        mqt_equip_shortcuts(thread);
    }
}

static void retire_thread(void *record)
{
    struct mqt_thread *thread = record;
    abandon_below(thread, UINTPTR_MAX);
    mqt_self = NULL;
    thread->call = thread->polls = 0;
    __atomic_store_n(&thread->id, 0, __ATOMIC_RELEASE);
}

static void find_vacant(void *record, void *found)
{
    if (!__atomic_load_n(&((struct mqt_thread *)record)->id, __ATOMIC_ACQUIRE))
        *(void **)found = record;
}

static struct mqt_thread *adopt_thread(void)
{
    struct mqt_thread *thread = NULL;
    mqt_lock();
    has_exit_key = has_exit_key || pthread_key_create(&exit_key, retire_thread) == 0;
    mqt_scan(MQT_THREADS, sizeof *thread, find_vacant, &thread);
    thread = thread ? thread : mqt_extend(MQT_THREADS, sizeof *thread);
    for (int i = 0; thread && i < MQT_DEPTH; i++)
        thread->calls[i].thread = thread;
    if (thread)
        MQT_PUBLISH(thread->id, (int32_t)syscall(SYS_gettid));
    if (thread && has_exit_key)
        pthread_setspecific(exit_key, thread);
    mqt_unlock();
    if (thread)
        mqt_equip_shortcuts(thread);
    return mqt_self = thread;
}

static bool is_the_programs(const struct mqt_call *outer, enum mqt_function function, enum mqt_door door,
                            enum mqt_owner owner)
{
    /* A callback that ends in `return MPI_X(...)` seems to call from the MPI. It is the callback for certain
     * if the MPI never calls that name. Otherwise, the MPI says PMPI_X in the calls that run callbacks. */
    if (owner == MQT_LIBRARY)
        return !mqt_mpi_may_call(function, door) ||
               (outer && door == MQT_MPI && mqt_runs_callbacks(outer->function));
    /* The MPI's code for files may say MPI_X, which a layer ahead of the tracker passes on as PMPI_X. */
    if (owner == MQT_USER)
        return !outer || door == MQT_MPI || !mqt_is_file_call(outer->function);
    return owner == MQT_BINDING;
}

struct mqt_call *mqt_enclosing_call(uintptr_t frame)
{
    struct mqt_thread *thread = mqt_self;
    if (thread && thread->inside)
        abandon_below(thread, frame);
    return thread ? thread->inside : NULL;
}

struct mqt_call *mqt_enter_slowly(enum mqt_function function, enum mqt_door door, uintptr_t caller,
                                  uintptr_t frame, uintptr_t floor)
{
    if (!mqt_active && !mqt_prepare(function))
        return NULL;
    struct mqt_thread *thread = mqt_self;
    struct mqt_call *outer = mqt_enclosing_call(frame);
    const struct mqt_layer_call *layer = mqt_follow_layer(outer, frame);
    enum mqt_function called = function;
    if (layer) {
        called = layer->function;
        door = MQT_MPI;
        caller = layer->caller;
        frame = layer->frame;
    }
    const struct mqt_module *module = mqt_module_of(caller);
    if (!module || !is_the_programs(outer, called, door, module->owner))
        return NULL;
    thread = thread ? thread : adopt_thread();
    if (!thread)
        return NULL;
    if (outer == &thread->calls[MQT_DEPTH - 1]) {
        mqt_process->exhausted = true;
        return NULL;
    }
    if (module->owner != MQT_USER) {
        caller = mqt_user_site(thread, caller, frame);
    } else if (module->has_python_sites) {
        caller = mqt_python_site(thread, caller);
    } else if (!mqt_is_in_layer()) {
        thread->user_start = module->start;
        thread->user_size = module->size;
    }
    struct mqt_call *call = !outer ? mqt_outermost(thread) : outer->outer ? outer + 1 : &thread->calls[2];
    return mqt_open_call(thread, call, function, caller, floor);
}
