"""The claim that nothing else in a rank can act for it: no other thread, and no signal handler."""

from __future__ import annotations

import re
import signal

from ..model import Process, Thread, calls, columns, stacks
from .doubts import DoubtKind

TIMER_SIGNALS = {signal.SIGALRM, signal.SIGVTALRM, signal.SIGPROF}
# MPIs and language runtimes catch these to report a crash or to clean up. The last two are the C library's own.
ENDING_SIGNALS = {
    signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGPIPE, signal.SIGXCPU, signal.SIGXFSZ,
    signal.SIGILL, signal.SIGTRAP, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGSEGV, signal.SIGSYS, 32, 33,
}  # fmt: skip
REDUCES = re.compile(r"reduce|scan", re.IGNORECASE)


def _could_call_mpi(thread: Thread) -> bool:
    """Whether it has a frame of the program's, or of an interpreter. A stack that is cut short may hide one."""
    if not stacks.is_whole(thread):
        return True
    outside = (frame for frame in thread.frames if not stacks.is_system(frame) and not stacks.is_mpi(frame))
    return any(frame.role != "other" or stacks.is_interpreter(frame) for frame in outside)


def _may_run_a_reduction(process: Process) -> bool:
    """A reduction of the program's runs within any call that makes progress, when a slow rank's part arrives."""
    for thread in process.threads:
        if thread.call and REDUCES.search(thread.call.function or ""):
            operation = thread.call.arguments.operation if thread.call.arguments else None
            if not process.tracked and not (operation or "").startswith("MPI_"):
                return True
    for comm in process.communicators or ():
        if any(each.active and not (each.operation or "MPI_").startswith("MPI_") for each in comm.collectives):
            return True
        for queue in () if process.tracked else filter(None, (comm.sends, comm.receives)):
            parts = columns.distinct(queue, "internal", "collective")
            if any(internal and not calls.is_blocking_step(part) for internal, part in parts):
                return True
    return False


def _can_be_woken(process: Process, thread: Thread) -> bool:
    """By code that may run though all threads wait. A signal's handler cannot give work to a library's idle pool."""
    has_handler = process.signals is None or not ENDING_SIGNALS.issuperset(process.signals.caught)
    return (has_handler and _could_call_mpi(thread)) or _may_run_a_reduction(process)


def _may_act(process: Process, thread: Thread) -> bool:
    """For a thread outside MPI. Programs do overstep their thread level, so the level alone rules nothing out."""
    if stacks.is_mpis_own(thread):
        return False
    is_forbidden = process.thread_level in ("single", "funneled", "serialized")
    if process.change and thread.id in process.change.dormant:
        return not is_forbidden and _can_be_woken(process, thread)
    has_stacks = any(each.frames for each in process.threads)  # A dump has none, but it has the tracker's level.
    return not is_forbidden or (has_stacks and _could_call_mpi(thread))


def doubt_about_threads(process: Process) -> DoubtKind | None:
    signals = process.signals
    if signals and (signals.has_timer or TIMER_SIGNALS.intersection(signals.caught)):
        return DoubtKind.TIMER  # Its handler may jump out of the call, or wake any thread.
    if process.change and process.change.lost_thread:
        return DoubtKind.THREADS  # It may have sent its last message after the receiver was looked at.
    return (
        DoubtKind.THREADS if any(_may_act(process, thread) for thread in process.threads if not thread.call) else None
    )
