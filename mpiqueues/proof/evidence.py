"""The claims of the proof that concern a rank as a whole. Each function returns what is missing, if anything."""

from __future__ import annotations

from ..model import Process, stacks
from . import progress_loop, threads
from .doubts import DoubtKind


def doubt_about_reading(process: Process) -> DoubtKind | None:
    if process.communicators is None:
        return DoubtKind.NO_QUEUES
    if process.incomplete or any(c.incomplete or c.sends is None or c.receives is None for c in process.communicators):
        return DoubtKind.TORN
    return None


def doubt_about_looks(process: Process) -> DoubtKind | None:
    if process.change is None:
        return DoubtKind.ONE_LOOK
    if process.change.progressed:
        return DoubtKind.UNDER_WAY
    return None if process.change.ran else DoubtKind.NOT_RUN


def has_counters(process: Process) -> bool:
    """Whether it cannot communicate without changing a number that a look reads."""
    meaning = process.meaning
    counts_arrivals = process.transit is not None and process.transit.arrivals is not None
    counts_arrivals &= not any(way.hidden for way in process.transports or ())
    return bool(meaning.counts_calls or meaning.counted or process.tracked or counts_arrivals)


def doubt_about_deliveries(process: Process) -> DoubtKind | None:
    """Where nothing counts arrivals, a message could reach an inbox after one look at its receiver, and be in the
    receiver's hands at the next. If its sender is the same at three looks, it lay there for all of the second."""
    if process.transit is None or process.transit.arrivals is not None:
        return None
    return None if process.change and process.change.looks >= 3 else DoubtKind.MAY_BE_WORKING


def doubt_about_same_call(process: Process) -> DoubtKind | None:
    """Two equal looks prove nothing: an MPI reuses its requests byte for byte."""
    if has_counters(process) or (process.change and process.change.same_call):
        return None
    return DoubtKind.MAY_HAVE_RETURNED


def doubt_about_working(process: Process) -> DoubtKind | None:
    """For a call that may have work of its own to do, after which it could send more."""
    in_mpi = [thread for thread in process.threads if thread.call]
    if (process.change and process.change.seen_waiting) or (in_mpi and all(map(progress_loop.is_idle, in_mpi))):
        return None
    return DoubtKind.MAY_BE_WORKING


def keeps_unread(process: Process) -> bool:
    has_unread = process.transit is not None and process.transit.unread > 0
    return has_unread and not (doubt_about_looks(process) or doubt_about_working(process))


def doubt_about_callbacks(process: Process) -> DoubtKind | None:
    """A thread in the program's reduction or callback seems to be outside MPI, but is in the middle of a call."""
    if not any(thread.frames for thread in process.threads):
        return DoubtKind.CALLBACK
    for thread in process.threads:
        outer = thread.frames[stacks.mpi_depth(thread.frames) :]
        if any(map(stacks.is_mpi, outer)):
            return DoubtKind.CALLBACK
    return None


def doubt_about_rank(process: Process) -> DoubtKind | None:
    """What stands against a proof, whatever the call is."""
    if doubt := doubt_about_reading(process):
        return doubt
    if process.hooks:
        return DoubtKind.CALLBACK
    if doubt := doubt_about_looks(process):
        return doubt
    if any(thread.call and thread.frames and not stacks.mpi_depth(thread.frames) for thread in process.threads):
        return DoubtKind.MAY_HAVE_RETURNED  # Only the tracker says that it is in the call, and its stack does not.
    if any(map(progress_loop.is_working, process.threads)):
        return DoubtKind.MAY_BE_WORKING
    return threads.doubt_about_threads(process) or doubt_about_same_call(process)
