"""Ranks that stand still outside MPI: in the kernel, on a GPU, on each other's locks, or before MPI has started."""

from __future__ import annotations

import re
import signal
from typing import NamedTuple

from ..model import Frame, Process, SystemCall, Thread, calls, devices, stacks
from ..proof.job import Job

MUTEX_LOCK = re.compile(r"_*(GI_+)?(pthread_mutex_lock|lll_lock_wait|mtx_lock)\b")
WAITS_FOR_SIGNAL = ("pause", "sigsuspend", "sigtimedwait")


class DeviceWait(NamedTuple):
    interface: str  # Such as "CUDA".
    function: str
    caller: Frame | None


class LockWait(NamedTuple):
    """A thread that waits for a mutex, which the next one in its cycle holds."""

    thread: Thread
    owner: int


class StartUp(NamedTuple):
    function: str
    waiting: list[int]
    late: list[int]  # They run, and have not reached the call.
    absent: list[int]  # They have no process that could be seen.


def device_wait(thread: Thread) -> DeviceWait | None:
    """The outermost entry point counts, since one library calls another's."""
    for index in reversed(range(len(thread.frames))):
        frame = thread.frames[index]
        if interface := devices.interface_of(frame.function):
            interface = "RCCL" if "librccl" in (frame.module or "") else interface
            caller = stacks.users_python_place(thread.python) or stacks.users_place(thread.frames[index + 1 :])
            return DeviceWait(interface, str(frame.function).partition("@")[0], caller)
    return None


def _mutex_owner(thread: Thread) -> int | None:
    is_mutex = any(MUTEX_LOCK.match(frame.function or "") for frame in thread.frames[:4])
    return thread.sleep.owner if thread.sleep and thread.sleep.private_lock and is_mutex else None


def lock_cycle(process: Process) -> list[LockWait]:
    """Threads that hold each other's mutexes, or one that waits for its own."""
    waits = {thread.id: LockWait(thread, owner) for thread in process.threads if (owner := _mutex_owner(thread))}
    for start in waits:
        cycle = [waits[start]]
        while cycle[-1].owner != start and cycle[-1].owner in waits and len(cycle) <= len(waits):
            cycle.append(waits[cycle[-1].owner])
        if cycle[-1].owner == start:
            return cycle
    return []


def system_call(process: Process) -> SystemCall | None:
    """The one in which the program's own work is held up, if no timer will end it."""
    sleep = stacks.stuck_thread(process).sleep if process.threads else None
    return sleep if sleep and not sleep.timed else None


def _own_sleeps(process: Process) -> list[SystemCall]:
    return [thread.sleep for thread in process.threads if thread.sleep and not stacks.is_mpis_own(thread)]


def _is_still(process: Process) -> bool:
    change = process.change
    if change is None or change.progressed or change.moved_data or not process.threads:
        return False
    if device_wait(stacks.stuck_thread(process)):  # Many of those spin.
        return True
    return change.slept and not any(sleep.timed for sleep in _own_sleeps(process))


def _may_be_woken(process: Process) -> bool:
    """By a child that is at work, or by a timer that cannot be seen."""
    signals = process.signals
    has_alarm = signals is not None and (signals.has_timer or signal.SIGALRM in signals.caught + signals.blocked)
    return any(sleep.on_child or (has_alarm and sleep.name in WAITS_FOR_SIGNAL) for sleep in _own_sleeps(process))


def _living(job: Job) -> list[Process]:
    """Empty unless every rank was seen."""
    return [p for p in job.distinct if p.condition != "dead"] if len(job.samples) == job.size else []


def is_still(job: Job) -> bool:
    """Whether every rank has been blocked, with nothing computed, moved or communicated, since the last look."""
    living = _living(job)
    return bool(living) and all(map(_is_still, living))


def is_surely_still(job: Job) -> bool:
    """Whether, besides, no thread has run at all, and nothing that the job has started may be working for it."""
    return is_still(job) and all(p.change and p.change.slept and not _may_be_woken(p) for p in _living(job))


def _is_in_init(process: Process) -> bool:
    return process.call is not None and calls.kind(process.call.function) is calls.Kind.INIT


def start_up(job: Job) -> StartUp | None:
    """For a job whose ranks have stayed in MPI_Init, and none of which has come out of it."""
    waiting = job.ranks_where(lambda p: _is_in_init(p) and p.change and not p.change.progressed)
    if not waiting or job.ranks_where(lambda p: p.condition or p.phase in ("running", "finalizing", "finalized")):
        return None
    late = job.ranks_where(lambda process: process.threads and not process.call)
    absent = sorted(set(range(job.size)).difference(job.ranks_where(lambda process: process.threads)))
    if len(job.ranks_where(_is_in_init)) + len(late) + len(absent) < job.size:
        return None
    call = job.samples[waiting[0]].call
    return StartUp((call and call.function) or "MPI_Init", sorted(job.ranks_where(_is_in_init)), sorted(late), absent)
