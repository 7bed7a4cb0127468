/* Turns the rows of calls.def into MPI_X and PMPI_X. The file that includes this first defines
 * WRAP_MPI3, WRAP_MPI4 and WRAP_LARGE, each as KEEP or SKIP.
 *
 * Both names are wrapped because language bindings call either. */
#include "behaviour.h"
#include "check/transfers.h"
#include "collectives.h"
#include "communicators.h"
#include "entry.h"
#include "handles.h"
#include "layers.h"
#include "lifecycle.h"
#include "messages.h"
#include "shortcuts.h"
#include "vectors.h"
#include "waits.h"
#include "windows.h"

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses) */

#define KEEP(...) __VA_ARGS__
#define SKIP(...)

/* A parameter is a word unless a TYPE_ macro has its name. */
#define TYPE_count(T) , T
#define TYPE_count2(T) , T
#define TYPE_count3(T) , T
#define TYPE_offset(T) , int64_t
#define SECOND(first, second, ...) second
#define CHOOSE(...) SECOND(__VA_ARGS__, mqt_word, )
#define D1(T, name) CHOOSE(TYPE_##name(T)) name
#define D2(T, name, ...) D1(T, name), D1(T, __VA_ARGS__)
#define D3(T, name, ...) D1(T, name), D2(T, __VA_ARGS__)
#define D4(T, name, ...) D1(T, name), D3(T, __VA_ARGS__)
#define D5(T, name, ...) D1(T, name), D4(T, __VA_ARGS__)
#define D6(T, name, ...) D1(T, name), D5(T, __VA_ARGS__)
#define D7(T, name, ...) D1(T, name), D6(T, __VA_ARGS__)
#define D8(T, name, ...) D1(T, name), D7(T, __VA_ARGS__)
#define D9(T, name, ...) D1(T, name), D8(T, __VA_ARGS__)
#define D10(T, name, ...) D1(T, name), D9(T, __VA_ARGS__)
#define D11(T, name, ...) D1(T, name), D10(T, __VA_ARGS__)
#define D12(T, name, ...) D1(T, name), D11(T, __VA_ARGS__)
#define D13(T, name, ...) D1(T, name), D12(T, __VA_ARGS__)
#define FOURTEENTH(a, b, c, d, e, f, g, h, i, j, k, l, m, n, ...) n
#define DECLARE(T, ...) FOURTEENTH(__VA_ARGS__, D13, D12, D11, D10, D9, D8, D7, D6, D5, D4, D3, D2, D1, )(T, __VA_ARGS__)

#define FORWARD(declared, passed) ((int (*) declared)next) passed
#define ORIGIN enum mqt_door door, uintptr_t caller, uintptr_t frame
#define HERE(door) door, (uintptr_t)__builtin_return_address(0), (uintptr_t)__builtin_dwarf_cfa()

#define MARGIN union { uint64_t words[8]; struct mqt_layer_call saved; } margin
#define TRACK(name, declared, passed, before, after) \
    MARGIN; \
    mqt_code next = mqt_direct(MQT_##name, door); \
    if (MQT_RARELY(!next)) { \
        next = mqt_resolve(MQT_##name, door); \
        if (door == MQT_MPI && mqt_is_layered(MQT_##name, door)) { \
            mqt_enter_layer(&margin.saved, MQT_##name, caller, frame, mqt_enclosing_call(frame)); \
            int result = FORWARD(declared, passed); \
            mqt_leave_layer(&margin.saved, MQT_##name, result); \
            return result; \
        } \
    } \
    RECORD(name, declared, passed, before, after)

#define RECORD(name, declared, passed, before, after) \
    struct mqt_call *call = mqt_enter(MQT_##name, door, caller, frame, (uintptr_t)&margin); \
    if (MQT_RARELY(!call)) \
        return FORWARD(declared, passed); \
    bool polling = false; \
    before; \
    struct mqt_ticket ticket = mqt_publish(call, polling); \
    int result = FORWARD(declared, passed); \
    if (mqt_resume(call, ticket)) { \
        after; \
        mqt_leave(call, ticket, result); \
    } \
    return result;

#define WATCH(name, declared, passed, before, after) \
    mqt_code next = mqt_direct(MQT_##name, door); \
    if (MQT_RARELY(!next)) { \
        next = mqt_resolve(MQT_##name, door); \
        if (mqt_is_layered(MQT_##name, door)) { \
            struct mqt_layer_call saved; \
            mqt_enter_layer(&saved, MQT_##name, caller, frame, mqt_enclosing_call(frame)); \
            int result = FORWARD(declared, passed); \
            mqt_leave_layer(&saved, MQT_NO_NAME, result); \
            return result; \
        } \
    } \
    if (mqt_active) \
        before; \
    int result = FORWARD(declared, passed); \
    if (mqt_active) \
        after; \
    return result;

#define DOORS(speed, name, T, parameters, way) \
    MQT_EXPORT speed int MPI_##name(DECLARE(T, LIST parameters)) { return way(LIST parameters, HERE(MQT_MPI)); } \
    MQT_EXPORT speed int PMPI_##name(DECLARE(T, LIST parameters)) { return way(LIST parameters, HERE(MQT_PMPI)); }
#define WAY(way, T, parameters) int way(DECLARE(T, LIST parameters), ORIGIN)
#define BODY(HOW, name, T, parameters, ...) \
    enum { COUNT_WIDTH = sizeof(T), FUNCTION = MQT_##name }; \
    HOW(name, (DECLARE(T, LIST parameters)), parameters, __VA_ARGS__)
#define WRAPPER(HOW, name, T, parameters, ...) \
    static WAY(wrap_##name, T, parameters) { BODY(HOW, name, T, parameters, __VA_ARGS__) } \
    DOORS(, name, T, parameters, wrap_##name)

#ifndef MQT_WITHOUT_CHECK

#define DEFINE_CALL(...) WRAPPER(TRACK, __VA_ARGS__)
#define DEFINE_NOTE(...) WRAPPER(WATCH, __VA_ARGS__)
#define DEFINE_CALL0(name, T, parameters, ...) \
    static int wrap_##name(ORIGIN) { TRACK(name, (void), (), __VA_ARGS__) } \
    MQT_EXPORT int MPI_##name(void) { return wrap_##name(HERE(MQT_MPI)); } \
    MQT_EXPORT int PMPI_##name(void) { return wrap_##name(HERE(MQT_PMPI)); }
#ifdef HOT_IS_BEHIND
#define DEFINE_HOT(name, T, parameters, ...) WAY(mqt_general_##name, T, parameters) { BODY(TRACK, name, T, parameters, __VA_ARGS__) }
#else
#define DEFINE_HOT DEFINE_CALL
#endif
#define DEFINE_SHORT DEFINE_HOT

#else

#define HOT_WRAPPER(shortcut, name, T, parameters, ...) \
    WAY(mqt_general_##name, T, parameters); \
    static WAY(wrap_##name, T, parameters) \
    { \
        MARGIN; \
        mqt_code next = __atomic_load_n(&mqt_hot[MQT_##name][door], __ATOMIC_RELAXED); \
        if (MQT_RARELY(!next) && !(next = mqt_resolve_hot(MQT_##name, door))) \
            return mqt_general_##name(LIST parameters, door, caller, frame); \
        shortcut(name, (DECLARE(T, LIST parameters)), parameters) \
        BODY(RECORD, name, T, parameters, __VA_ARGS__) \
    } \
    DOORS(__attribute__((flatten)), name, T, parameters, wrap_##name)
#define SHORTCUT(name, declared, passed) \
    enum mqt_kind kind = MQT_##name == MQT_Send ? MQT_SEND : MQT_RECEIVE; \
    struct mqt_thread *thread = mqt_self; \
    if (__builtin_expect(mqt_find_shortcut(thread, kind, PACKED, caller), true)) { \
        uint64_t stamp = mqt_begin_shortcut(thread, kind, PACKED, caller, (uintptr_t)&margin); \
        return mqt_end_shortcut(thread, kind, stamp, FORWARD(declared, passed)); \
    }

#define DEFINE_CALL(...)
#define DEFINE_NOTE(...)
#define DEFINE_CALL0(...)
#define DEFINE_HOT(...) HOT_WRAPPER(SKIP, __VA_ARGS__)
#define DEFINE_SHORT(...) HOT_WRAPPER(SHORTCUT, __VA_ARGS__)

#endif

#define ROW(level, kind, ...) WRAP_##level(DEFINE_##kind(__VA_ARGS__))
#include "calls.def"

/* NOLINTEND(bugprone-macro-parentheses) */
/* clang-format on */
