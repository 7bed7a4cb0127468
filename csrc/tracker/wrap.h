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

#define TRACK(name, declared, passed, before, after) \
    union { uint64_t words[8]; struct mqt_layer_call saved; } margin; \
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
    struct mqt_call *call = mqt_enter(MQT_##name, door, caller, frame, (uintptr_t)&margin); \
    if (MQT_RARELY(!call)) \
        return FORWARD(declared, passed); \
    bool polling = false; \
    before; \
    CHECK(mqt_check_call(call)); \
    struct mqt_ticket ticket = mqt_publish(call, polling); \
    int result = FORWARD(declared, passed); \
    if (mqt_resume(call, ticket)) { \
        CHECK(mqt_check_return(call, result)); \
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

#define DOORS(speed, name, T, parameters, ...) \
    static int wrap_##name(DECLARE(T, LIST parameters), ORIGIN) { enum { COUNT_WIDTH = sizeof(T), FUNCTION = MQT_##name }; __VA_ARGS__ } \
    MQT_EXPORT speed int MPI_##name(DECLARE(T, LIST parameters)) { return wrap_##name(LIST parameters, HERE(MQT_MPI)); } \
    MQT_EXPORT speed int PMPI_##name(DECLARE(T, LIST parameters)) { return wrap_##name(LIST parameters, HERE(MQT_PMPI)); }

#define DEFINE_CALL(name, T, parameters, ...) \
    DOORS(, name, T, parameters, TRACK(name, (DECLARE(T, LIST parameters)), parameters, __VA_ARGS__))
#define DEFINE_HOT(name, T, parameters, ...) \
    DOORS(__attribute__((flatten)), name, T, parameters, TRACK(name, (DECLARE(T, LIST parameters)), parameters, __VA_ARGS__))
#define DEFINE_NOTE(name, T, parameters, ...) \
    DOORS(, name, T, parameters, WATCH(name, (DECLARE(T, LIST parameters)), parameters, __VA_ARGS__))
#define DEFINE_CALL0(name, T, parameters, ...) \
    static int wrap_##name(ORIGIN) { TRACK(name, (void), (), __VA_ARGS__) } \
    MQT_EXPORT int MPI_##name(void) { return wrap_##name(HERE(MQT_MPI)); } \
    MQT_EXPORT int PMPI_##name(void) { return wrap_##name(HERE(MQT_PMPI)); }

#define ROW(level, kind, ...) WRAP_##level(DEFINE_##kind(__VA_ARGS__))
#include "calls.def"

/* NOLINTEND(bugprone-macro-parentheses) */
/* clang-format on */
