#include "signals.h"
#include "hold.h"
#include "last_words.h"
#include <dlfcn.h>
#include <errno.h>
#include <fnmatch.h>
#include <link.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

enum {
    SIGNAL_STACK = 1 << 20,
    GUARD = 1 << 16,
    NEAR_STACK_POINTER = 1 << 16,
    NUMBERS = 32,
    RAISE_WORDS = 48
};

static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP};
/* Libraries whose handlers only print a backtrace and end the process. */
static const char *const reporters[] = {"libopen-pal*", "libucs.*",  "libucs-*",       "libgfortran*",
                                        "libmpi.*",     "libpsm2.*", "libinfinipath*", NULL};

/* What the program believes to be set. */
struct setting {
    struct sigaction action;
    bool is_fatal;
};

struct fault {
    int number, code, sender;
    uintptr_t address, instruction;
    const char *access;
    bool is_overflow;
    bool is_from_abort; /* It ends the process even if the handler returns. */
};

static struct guard {
    struct setting settings[2]; /* A handler reads the current one while the other is written. */
    int current;
    bool is_guarded;
    /* A library that passes our `sigaction` by takes our handler for the earlier one, and may go back to it.
     */
    bool has_displaced;
    struct sigaction displaced;
} guards[NUMBERS];

static __thread __attribute__((tls_model("initial-exec"))) struct fault handled;
static pthread_key_t stack_key;
static bool has_stack_key;

static void mqt_on_fault(int number, siginfo_t *info, void *context);

int mqt_next_sigaction(int number, const struct sigaction *action, struct sigaction *earlier)
{
    static __typeof__(&sigaction) next;
    if (!__atomic_load_n(&next, __ATOMIC_RELAXED))
        __atomic_store_n(&next, (__typeof__(next))dlsym(RTLD_NEXT, "sigaction"), __ATOMIC_RELAXED);
    return next(number, action, earlier);
}

static bool is_reporter(const struct sigaction *action)
{
    Dl_info module;
    if (!dladdr((const void *)action->sa_handler, &module) || !module.dli_fname)
        return false;
    for (const char *const *pattern = reporters; *pattern; pattern++)
        if (fnmatch(*pattern, basename(module.dli_fname), 0) == 0)
            return true;
    return false;
}

static struct setting setting_of(int number)
{
    return guards[number].settings[__atomic_load_n(&guards[number].current, __ATOMIC_ACQUIRE)];
}

/* A handler that may let the program go on keeps its own choice of stack. */
static int set(int number, const struct sigaction *action)
{
    struct guard *guard = &guards[number];
    struct setting setting = {*action, action->sa_handler == SIG_DFL};
    struct sigaction ours = *action;
    if (action->sa_handler != SIG_IGN) {
        setting.is_fatal = setting.is_fatal || is_reporter(action);
        ours.sa_sigaction = mqt_on_fault;
        ours.sa_flags = (int)((unsigned)ours.sa_flags & ~SA_RESETHAND) | SA_SIGINFO;
        ours.sa_flags |= setting.is_fatal ? SA_ONSTACK : 0;
    }
    int spare = !guard->current;
    guard->settings[spare] = setting;
    __atomic_store_n(&guard->current, spare, __ATOMIC_RELEASE);
    return mqt_next_sigaction(number, &ours, NULL);
}

bool mqt_guards(int number)
{
    return number > 0 && number < NUMBERS && guards[number].is_guarded;
}

int mqt_sigaction(int number, const struct sigaction *action, struct sigaction *earlier)
{
    struct sigaction before;
    if (mqt_next_sigaction(number, NULL, &before) != 0)
        return -1;
    if (before.sa_sigaction == mqt_on_fault)
        before = setting_of(number).action;
    int result = 0;
    if (action && !mqt_can_hold()) /* After vfork, a child has its own handlers and its parent's memory. */
        result = mqt_next_sigaction(number, action, NULL);
    else if (action)
        result = set(number, action->sa_sigaction == mqt_on_fault ? &guards[number].displaced : action);
    if (earlier && result == 0)
        *earlier = before;
    return result;
}

static uintptr_t abort_start, abort_size;

static void find_abort(void)
{
    Dl_info module;
    const ElfW(Sym) *symbol = NULL;
    void *function = dlsym(RTLD_NEXT, "abort");
    if (function && dladdr1(function, &module, (void **)&symbol, RTLD_DL_SYMENT) && symbol) {
        abort_start = (uintptr_t)function;
        abort_size = symbol->st_size;
    }
}

void mqt_guard_signals(void)
{
    find_abort();
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
        struct guard *guard = &guards[faults[i]];
        struct sigaction now;
        if (mqt_next_sigaction(faults[i], NULL, &now) != 0 || now.sa_sigaction == mqt_on_fault)
            continue;
        if (guard->is_guarded && !is_reporter(&now)) /* It may pass on to ours what it does not want. */
            continue;
        guard->has_displaced = guard->is_guarded;
        guard->displaced = setting_of(faults[i]).action;
        guard->is_guarded = true;
        set(faults[i], &now);
    }
    mqt_add_signal_stack();
}

static struct fault describe(int number, const siginfo_t *info, const ucontext_t *context)
{
    struct fault fault = {.number = number, .code = info->si_code, .access = ""};
    uintptr_t stack = 0;
    if (info->si_code <= 0)
        fault.sender = info->si_pid;
    else
        fault.address = (uintptr_t)info->si_addr;
#if defined(__x86_64__)
    enum { PAGE_FAULT = 14, WRITE = 2, FETCH = 16 };
    const greg_t *registers = context->uc_mcontext.gregs;
    stack = (uintptr_t)registers[REG_RSP];
    fault.instruction = (uintptr_t)registers[REG_RIP];
    if (info->si_code > 0 && registers[REG_TRAPNO] == PAGE_FAULT)
        fault.access = registers[REG_ERR] & FETCH ? "execute" : registers[REG_ERR] & WRITE ? "write" : "read";
#elif defined(__aarch64__)
    stack = context->uc_mcontext.sp;
    fault.instruction = context->uc_mcontext.pc;
#else
    (void)context;
#endif
    /* The frames of `raise` are small, and `abort` never returns, so no earlier call has left its address. */
    for (int i = 0; number == SIGABRT && info->si_code == SI_TKILL && fault.sender == getpid() && stack &&
                    i < RAISE_WORDS;
         i++)
        fault.is_from_abort |= ((const uintptr_t *)stack)[i] - abort_start < abort_size;
    if (number == SIGSEGV && info->si_code > 0 && info->si_code != SI_KERNEL && stack) {
        /* A large frame takes the stack pointer far past the end of the stack, where nothing is mapped. */
        uintptr_t page = stack & -(uintptr_t)getpagesize();
        unsigned char is_resident;
        bool is_below = fault.address <= stack && stack - fault.address < NEAR_STACK_POINTER;
        bool is_just_above = fault.address > stack && fault.address - stack < (uintptr_t)getpagesize();
        fault.is_overflow = is_below || is_just_above || mincore((void *)page, 1, &is_resident) != 0;
    }
    return fault;
}

static void tell(const struct fault *fault)
{
    mqt_tell_number("signal", fault->number);
    mqt_tell_number("code", fault->code);
    if (fault->code > 0)
        mqt_tell_number("address", (int64_t)fault->address);
    else if (fault->sender != getpid())
        mqt_tell_number("sender", fault->sender);
    mqt_tell_text("access", fault->is_overflow ? "stack" : fault->access);
}

void mqt_tell_handled_signal(void)
{
    if (handled.number)
        tell(&handled);
}

/* The signal comes again as the handler returns, so the core shows the thread as the signal found it. */
static void die(int number, siginfo_t *info)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    pthread_sigmask(SIG_BLOCK, &only, NULL);
    mqt_next_sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    if (syscall(SYS_rt_tgsigqueueinfo, getpid(), syscall(SYS_gettid), number, info) != 0)
        (void)raise(number);
}

static void hold_for(const struct fault *fault)
{
    if (!mqt_begin_failure("signal"))
        return;
    /* A handler that raises its signal anew gets it at the same place, but without the details. */
    bool is_repeat = fault->code <= 0 && handled.number == fault->number;
    tell(is_repeat && handled.instruction == fault->instruction ? &handled : fault);
    if (fault->number == SIGABRT && fault->sender == getpid())
        mqt_tell_last_words();
    mqt_hold();
}

struct next_step {
    void (*handler)(int, siginfo_t *, void *); /* Linux passes all three to either kind. Null for none. */
    bool is_fatal;
};

static __attribute__((noinline)) struct next_step meet(int number, siginfo_t *info, void *context)
{
    int error = errno;
    struct setting setting = setting_of(number);
    struct fault fault = describe(number, info, context);
    struct next_step next = {NULL, setting.is_fatal};
    if (setting.is_fatal)
        hold_for(&fault);
    /* The kernel could not have run a handler on a stack that is full. */
    bool has_no_room = setting.is_fatal && fault.is_overflow && !(setting.action.sa_flags & SA_ONSTACK);
    if (setting.action.sa_handler == SIG_DFL || has_no_room) {
        die(number, info);
    } else if (setting.action.sa_handler != SIG_IGN) {
        if (guards[number].has_displaced && setting.is_fatal)
            set(number, &guards[number].displaced);
        else if ((unsigned)setting.action.sa_flags & SA_RESETHAND)
            set(number, &(struct sigaction){.sa_handler = SIG_DFL});
        handled = fault;
        next.handler = setting.action.sa_sigaction;
    }
    errno = error;
    return next;
}

/* mpiqueues/targets/notices.py knows a signal's place in a stack by this function's name. */
static void mqt_on_fault(int number, siginfo_t *info, void *context)
{
    struct next_step next = meet(number, info, context);
    if (next.handler && next.is_fatal) {
        next.handler(number, info, context); /* By a jump, so that its backtrace is as without the tracker. */
    } else if (next.handler) {
        next.handler(number, info, context);
        /* That was by a call, since the handler may yet give up. */
        if (handled.number == number && handled.is_from_abort)
            hold_for(&handled);
    }
}

static void remove_signal_stack(void *start)
{
    stack_t now;
    if (sigaltstack(NULL, &now) != 0)
        return;
    if (now.ss_sp != (char *)start + GUARD || sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0)
        munmap(start, GUARD + SIGNAL_STACK);
}

static void make_stack_key(void)
{
    has_stack_key = pthread_key_create(&stack_key, remove_signal_stack) == 0;
}

void mqt_add_signal_stack(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    stack_t now;
    pthread_once(&once, make_stack_key);
    if (!has_stack_key || sigaltstack(NULL, &now) != 0 || !(now.ss_flags & SS_DISABLE))
        return;
    char *start = mmap(NULL, GUARD + SIGNAL_STACK, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (start == MAP_FAILED)
        return;
    mprotect(start, GUARD, PROT_NONE);
    pthread_setspecific(stack_key, start);
    sigaltstack(&(stack_t){.ss_sp = start + GUARD, .ss_size = SIGNAL_STACK}, NULL);
}
