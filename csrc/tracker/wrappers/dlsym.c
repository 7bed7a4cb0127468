/* Notice when dlsym hands out an MPI function from behind the tracker, since calls to that are never seen.
 *
 * The C library's answer depends on who calls it, which it tells by the return address. So the wrapper must
 * end in a jump, and only assembly is sure to. It changes no answer. */
#include "../layers.h"
#include <dlfcn.h>
#include <link.h>
#include <string.h>

#if defined(__GLIBC__) && defined(__LP64__) && (defined(__x86_64__) || defined(__aarch64__))

/* Sanitizers call dlsym before they are ready. */
#define EARLY __attribute__((no_sanitize("address", "thread", "undefined")))

typedef void *look_up(void *scope, const char *name);

#ifdef __x86_64__
#define FIRST_VERSION "GLIBC_2.2.5"
#define BODY                                                                                                 \
    "endbr64\n"                                                                                              \
    "mov (%rsp), %rdx\n"                                                                                     \
    "sub $24, %rsp\n"                                                                                        \
    ".cfi_adjust_cfa_offset 24\n"                                                                            \
    "mov %rdi, (%rsp)\n"                                                                                     \
    "mov %rsi, 8(%rsp)\n"                                                                                    \
    "call mqt_before_dlsym\n"                                                                                \
    "mov (%rsp), %rdi\n"                                                                                     \
    "mov 8(%rsp), %rsi\n"                                                                                    \
    "add $24, %rsp\n"                                                                                        \
    ".cfi_adjust_cfa_offset -24\n"                                                                           \
    "jmp *%rax\n"
#else
#define FIRST_VERSION "GLIBC_2.17"
#define BODY                                                                                                 \
    "hint 34\n" /* bti c */                                                                                  \
    "stp x29, x30, [sp, -32]!\n"                                                                             \
    ".cfi_adjust_cfa_offset 32\n"                                                                            \
    ".cfi_rel_offset x29, 0\n"                                                                               \
    ".cfi_rel_offset x30, 8\n"                                                                               \
    "stp x0, x1, [sp, 16]\n"                                                                                 \
    "mov x2, x30\n"                                                                                          \
    "bl mqt_before_dlsym\n"                                                                                  \
    "mov x16, x0\n"                                                                                          \
    "ldp x0, x1, [sp, 16]\n"                                                                                 \
    "ldp x29, x30, [sp], 32\n"                                                                               \
    ".cfi_adjust_cfa_offset -32\n"                                                                           \
    ".cfi_restore x29\n"                                                                                     \
    ".cfi_restore x30\n"                                                                                     \
    "br x16\n"
#endif

__asm__(".pushsection .text\n"
        ".balign 16\n"
        ".globl dlsym\n"
        ".type dlsym, %function\n"
        "dlsym:\n"
        ".cfi_startproc\n" BODY ".cfi_endproc\n"
        ".size dlsym, . - dlsym\n"
        ".popsection");

EARLY static look_up *next_dlsym(void)
{
    static look_up *found;
    look_up *next = __atomic_load_n(&found, __ATOMIC_RELAXED);
    if (!next) {
        look_up *in_libc = (look_up *)dlvsym(RTLD_NEXT, "dlsym", FIRST_VERSION);
        next = (look_up *)in_libc(RTLD_NEXT, "dlsym"); /* Another library may wrap it too. */
        __atomic_store_n(&found, next, __ATOMIC_RELAXED);
    }
    return next;
}

/* Programs look up MPI_Init and the like only to learn whether there is an MPI, and which. The calls that
 * only count handles do not matter either. */
static bool must_be_seen(const char *name)
{
    for (int function = 1; function < MQT_FIRST_COUNTED; function++)
        if (strcmp(name, mqt_names[function]) == 0)
            return function != MQT_Init && function != MQT_Init_thread && function != MQT_Query_thread;
    return false;
}

static const struct link_map *module_of(const void *address)
{
    Dl_info info;
    struct link_map *module = NULL;
    return dladdr1(address, &info, (void **)&module, RTLD_DL_LINKMAP) ? module : NULL;
}

static bool passes_the_tracker(void *scope, const char *name, const void *caller)
{
    const struct link_map *tracker = module_of(mqt_names), *asker = module_of(caller);
    if (scope == RTLD_DEFAULT || asker == tracker)
        return false;
    if (scope == RTLD_NEXT) {
        const struct link_map *later = tracker;
        while (later && later != asker)
            later = later->l_next;
        return later;
    }
    const struct link_map *definer = module_of(next_dlsym()(scope, name));
    bool is_ahead = false; /* Such as a layer in the program itself, whose own calls are seen. */
    for (const struct link_map *earlier = tracker; earlier; earlier = earlier->l_prev)
        is_ahead |= earlier == definer;
    return definer && definer != asker && !is_ahead;
}

/* Returns the function to jump to. */
EARLY __attribute__((used, visibility("hidden"))) look_up *mqt_before_dlsym(void *scope, const char *name,
                                                                            const void *caller)
{
    const char *plain = name + (name[0] == 'P');
    bool is_mpi = plain[0] == 'M' && plain[1] == 'P' && plain[2] == 'I' && plain[3] == '_';
    if (is_mpi && must_be_seen(plain) && passes_the_tracker(scope, name, caller))
        mqt_note_unseen_calls();
    return next_dlsym();
}

#endif
