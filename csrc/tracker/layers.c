#include "layers.h"
#include "calls.h"
#include "lifecycle.h"

static __thread __attribute__((tls_model("initial-exec"))) struct mqt_layer_call current;
static bool was_followed[MQT_FUNCTION_COUNT];

const struct mqt_layer_call *mqt_follow_layer(const struct mqt_call *outer, uintptr_t frame)
{
    if (frame > current.floor) /* Either it is in none, or an error handler has jumped out of it. */
        current.floor = 0;
    if (!current.floor || current.outer != outer)
        return NULL;
    current.followed = true;
    return &current;
}

bool mqt_is_in_layer(void)
{
    return current.floor;
}

void mqt_enter_layer(struct mqt_layer_call *saved, enum mqt_function function, uintptr_t caller,
                     uintptr_t frame, const struct mqt_call *outer)
{
    bool is_from_layer = mqt_follow_layer(outer, frame);
    *saved = current;
    if (!is_from_layer)
        current =
            (struct mqt_layer_call){.function = function, .caller = caller, .frame = frame, .outer = outer};
    current.floor = (uintptr_t)saved;
    current.followed = false;
    if (mqt_self) /* So that the layer's calls take the slow way in, which asks here. */
        mqt_self->user_size = 0;
}

/* Whether the MPI's own function is to be expected beneath a layer's that has succeeded. */
static bool should_reach_mpi(enum mqt_function function)
{
    /* A layer that couples programs starts and ends MPI only once for all of them. */
    if (mqt_starts_mpi(function))
        return !mqt_process;
    return mqt_active && function != MQT_Finalize && function != MQT_NO_NAME;
}

/* A layer that makes no call has either dealt with this one itself, or has its own way into the MPI. The
 * first is believed only if it has been seen to pass on that function. */
void mqt_leave_layer(const struct mqt_layer_call *saved, enum mqt_function function, int result)
{
    bool is_known = __atomic_load_n(&was_followed[function], __ATOMIC_RELAXED);
    if (!is_known && current.followed) {
        __atomic_store_n(&was_followed[function], true, __ATOMIC_RELAXED);
    } else if (!is_known && result == 0 && should_reach_mpi(function)) {
        mqt_note_unseen_calls();
        mqt_lock();
        mqt_create_state();
        mqt_unlock();
    }
    current = *saved;
}
