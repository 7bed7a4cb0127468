/* Unwinding takes microseconds. So it is done once for each way through a binding, to learn where on the
 * stack the return addresses lie; later calls read those slots and check what they find. */
#include "sites.h"
#include "loader.h"
#include "memory.h"
#include "modules.h"
#include <pthread.h>
#include <unwind.h>

enum { BUCKETS = 64, WAYS = 4, MOST_STEPS = 4, MOST_FRAMES = 32, FARTHEST = 4096 };
enum { AARCH64_FRAME_POINTER = 29 };

struct mqt_path {
    uintptr_t caller;
    int steps;
    uint16_t offsets[MOST_STEPS];    /* From `frame`. The last slot holds the site. */
    uintptr_t addresses[MOST_STEPS]; /* What the slots held. */
};

struct walk {
    struct mqt_path path;
    uintptr_t frame, floor, site;
    uintptr_t frame_pointer; /* The callee's, on aarch64. */
    int frames;
    bool past_caller, reusable;
};

static __typeof__(_Unwind_Backtrace) *unwind;
static __typeof__(_Unwind_GetCFA) *stack_of;
static __typeof__(_Unwind_GetGR) *register_of;
static uintptr_t (*address_of)(struct _Unwind_Context *);

static void load_unwinder(void)
{
    stack_of = (__typeof__(stack_of))mqt_find_unwinder("_Unwind_GetCFA");
    address_of = (__typeof__(address_of))mqt_find_unwinder("_Unwind_GetIP");
#ifdef __aarch64__
    register_of = (__typeof__(register_of))mqt_find_unwinder("_Unwind_GetGR");
#endif
    if (stack_of && address_of)
        unwind = (__typeof__(unwind))mqt_find_unwinder("_Unwind_Backtrace");
}

__attribute__((no_sanitize("address"))) static uintptr_t return_address_at(uintptr_t slot)
{
#ifdef __aarch64__
    register uintptr_t address __asm__("x30") = *(const uintptr_t *)slot;
    __asm__("hint 7"
            : "+r"(address)); /* xpaclri takes off a signature, and does nothing on older processors. */
    return address;
#else
    return *(const uintptr_t *)slot;
#endif
}

/* A return address lies in the callee's frame, or on POWER just inside the caller's. On aarch64 it is beside
 * the saved frame pointer, and higher in the frame there may be an old copy that the loader has left. */
static bool add_step(struct walk *walk, uintptr_t address, uintptr_t stack)
{
    struct mqt_path *path = &walk->path;
#if defined(__powerpc__)
    uintptr_t slot = stack + 2 * sizeof slot;
#elif defined(__aarch64__)
    uintptr_t slot = walk->frame_pointer + sizeof slot;
    if (slot < walk->floor || slot >= stack || return_address_at(slot) != address)
        return false;
#else
    uintptr_t slot = stack - sizeof slot;
#endif
    if (path->steps == MOST_STEPS || slot - walk->frame > FARTHEST)
        return false;
    while (slot >= walk->floor && return_address_at(slot) != address)
        slot -= sizeof slot;
    path->offsets[path->steps] = (uint16_t)(slot - walk->frame);
    path->addresses[path->steps++] = address;
    return slot >= walk->floor;
}

static _Unwind_Reason_Code visit(struct _Unwind_Context *context, void *argument)
{
    struct walk *walk = argument;
    uintptr_t address = address_of(context), stack = stack_of(context);
    if (!address || walk->frames++ == MOST_FRAMES)
        return _URC_END_OF_STACK;
    if (walk->past_caller) {
        const struct mqt_module *module = mqt_module_of(address);
        walk->reusable = walk->reusable && add_step(walk, address, stack);
        if (module && module->owner == MQT_USER) {
            walk->site = address;
            return _URC_END_OF_STACK;
        }
    }
    walk->past_caller |= address == walk->path.caller;
    walk->floor = stack;
    if (register_of)
        walk->frame_pointer = register_of(context, AARCH64_FRAME_POINTER);
    return _URC_NO_REASON;
}

/* One function of a binding may be reached directly or through another, so each step is checked. */
static uintptr_t follow(const struct mqt_path *path, uintptr_t frame)
{
    int last = path->steps - 1;
    for (int i = 0; i < last; i++)
        if (return_address_at(frame + path->offsets[i]) != path->addresses[i])
            return 0;
    uintptr_t site = return_address_at(frame + path->offsets[last]);
    if (site == path->addresses[last])
        return site;
    const struct mqt_module *module = mqt_known_module(site);
    return module && module->owner == MQT_USER ? site : 0;
}

static uintptr_t learn(struct mqt_path *bucket, uintptr_t caller, uintptr_t frame)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct walk walk = {.path.caller = caller, .frame = frame, .reusable = true};
    pthread_once(&once, load_unwinder);
    if (unwind)
        unwind(visit, &walk);
    if (walk.site && walk.reusable) {
        for (int way = WAYS - 1; way > 0; way--)
            bucket[way] = bucket[way - 1];
        bucket[0] = walk.path;
    }
    return walk.site;
}

uintptr_t mqt_user_site(struct mqt_thread *thread, uintptr_t caller, uintptr_t frame)
{
    if (MQT_RARELY(!thread->paths)) {
        mqt_lock();
        thread->paths = mqt_allocate(BUCKETS, WAYS * sizeof *thread->paths);
        mqt_unlock();
        if (!thread->paths)
            return 0;
    }
    struct mqt_path *bucket = thread->paths + (size_t)((uint32_t)caller * 0x9E3779B9u >> 24) % BUCKETS * WAYS;
    for (int way = 0; way < WAYS; way++) {
        uintptr_t site = bucket[way].caller == caller ? follow(&bucket[way], frame) : 0;
        if (site)
            return site;
    }
    return learn(bucket, caller, frame);
}
