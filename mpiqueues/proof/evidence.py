"""The claims of the proof that concern a rank as a whole. Each function returns what is missing, if anything."""

from __future__ import annotations

from ..model import Process, stacks
from . import progress_loop, threads
from .doubts import Doubt


def doubt_about_reading(process: Process) -> Doubt | None:
    if process.communicators is None:
        return Doubt.NO_QUEUES
    if process.incomplete or any(c.incomplete or c.sends is None or c.receives is None for c in process.communicators):
        return Doubt.TORN
    return None


def doubt_about_looks(process: Process) -> Doubt | None:
    if process.change is None:
        return Doubt.ONE_LOOK
    if process.change.progressed:
        return Doubt.UNDER_WAY
    return None if process.change.ran else Doubt.NOT_RUN


def has_counters(process: Process) -> bool:
    """Whether it cannot communicate without changing a number that a look reads."""
    meaning = process.meaning
    return bool(meaning.counts_calls or meaning.counted or process.tracked or process.transit)


def doubt_about_same_call(process: Process) -> Doubt | None:
    """Two equal looks prove nothing: an MPI reuses its requests byte for byte."""
    if has_counters(process) or (process.change and process.change.same_call):
        return None
    return Doubt.MAY_HAVE_RETURNED


def doubt_about_working(process: Process) -> Doubt | None:
    """For a call that may have work of its own to do, after which it could send more."""
    in_mpi = [thread for thread in process.threads if thread.call]
    if (process.change and process.change.seen_waiting) or (in_mpi and all(map(progress_loop.is_idle, in_mpi))):
        return None
    return Doubt.MAY_BE_WORKING


def doubt_about_callbacks(process: Process) -> Doubt | None:
    """A thread in the program's reduction or callback seems to be outside MPI, but is in the middle of a call."""
    if not any(thread.frames for thread in process.threads):
        return Doubt.CALLBACK
    for thread in process.threads:
        outer = thread.frames[stacks.mpi_depth(thread.frames) :]
        if any(map(stacks.is_mpi, outer)):
            return Doubt.CALLBACK
    return None


def doubt_about_rank(process: Process) -> Doubt | None:
    """What stands against a proof, whatever the call is."""
    if doubt := doubt_about_reading(process):
        return doubt
    if process.hooks:
        return Doubt.CALLBACK
    if doubt := doubt_about_looks(process):
        return doubt
    if any(thread.call and thread.frames and not stacks.mpi_depth(thread.frames) for thread in process.threads):
        return Doubt.MAY_HAVE_RETURNED  # Only the tracker says that it is in the call, and its stack does not.
    if any(map(progress_loop.is_working, process.threads)):
        return Doubt.MAY_BE_WORKING
    return threads.doubt_about_threads(process) or doubt_about_same_call(process)
