#include "signals.h"
#include <signal.h>

static bool is_fault(const siginfo_t *information)
{
    enum { LAST_CODE = 15 };
    int number = information->si_signo;
    return (number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL) &&
           information->si_code > 0 && information->si_code <= LAST_CODE;
}

/* A handler runs with its own signal blocked, unless it asks otherwise. The kernel writes the number down
 * only for one that asks for it; otherwise that place holds whatever was on the stack. */
int mq_signal_of(const struct mq_process *process, const struct mq_frame *frame, uint64_t blocked)
{
    siginfo_t information;
    uint64_t earlier, top = frame->saved[MQ_SAVED_COUNT - 1];
    if (!mq_process_recall(process, top + MQ_SIGNAL_MASK, sizeof earlier, &earlier) ||
        !mq_process_recall(process, top + MQ_SIGNAL_INFORMATION, sizeof information, &information))
        return 0;
    uint64_t added = blocked & ~earlier;
    if (__builtin_popcountll(added) == 1)
        return __builtin_ctzll(added) + 1;
    if (information.si_signo < 1 || information.si_signo > 64 || information.si_errno)
        return 0;
    return (added ? added >> (information.si_signo - 1) & 1 : is_fault(&information)) ? information.si_signo
                                                                                      : 0;
}
