"""Which ranks failed first, which of them failed alike, and what else in the job bears on that."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..model import Envelope, FailedReceive, Failure, Frame, Process, ranks, stacks
from ..proof.job import Job

# A launcher ends the other ranks with these, once one has gone.
CLEANUP_SIGNALS = ("SIGKILL", "SIGTERM")
TOGETHER_SECONDS = 0.1  # Ends that are closer than this may have been seen in either order.
GRACE_SECONDS = 0.9  # Launchers wait at least a second between SIGTERM and SIGKILL.
CLEANUP_SECONDS = 3.0
TOOLCHAIN_FILE = re.compile(r"^/usr/include/|/include/c\+\+/|/libstdc\+\+-v3/|/libgfortran/")
TOOLCHAIN_MODULE = re.compile(r"/lib(stdc\+\+|c\+\+|c\+\+abi|gfortran|gomp|omp|iomp5|ifcore\w*)[.-][^/]*$")


class Sort(NamedTuple):
    """Ranks that failed alike."""

    ranks: list[int]
    process: Process  # The first of them to fail.
    failure: Failure


class Truncation(NamedTuple):
    """A message that is longer than the receive that it matches."""

    receive: FailedReceive
    sender: int
    envelope: Envelope


def _failure(process: Process) -> Failure:
    assert process.failure
    return process.failure


def _is_clean_exit(process: Process) -> bool:
    return _failure(process).status == 0 and _failure(process).thread is None


def may_be_cleanup(process: Process) -> bool:
    return _failure(process).signal in CLEANUP_SIGNALS and not _failure(process).out_of_memory


def _resident(process: Process) -> int:
    memory = _failure(process).memory
    return memory.samples[-1].resident if memory and memory.samples else 0


def _way(process: Process) -> object:
    return _failure(process).signal, _failure(process).status


def first_of(ended: Iterable[Process]) -> list[Process]:
    """Of the ranks that have ended or are held, those that did not merely follow another. Each has a `failure`."""
    in_order = sorted(ended, key=lambda process: _failure(process).time)
    abnormal = [process for process in in_order if not _is_clean_exit(process)]
    if not abnormal:
        return in_order[:1]
    first, failure = abnormal[0], _failure(abnormal[0])
    together = [process for process in abnormal if _failure(process).time - failure.time < TOGETHER_SECONDS]
    if failure.thread is not None:  # While it is held, no other rank can know of it.
        return [process for process in abnormal if _failure(process).thread is not None]
    if failure.out_of_memory:  # The kernel's count does not say whom it killed, but it picks the largest.
        killed = (process for process in together if _failure(process).out_of_memory and process.host == first.host)
        return [max(killed, key=_resident)]
    if failure.kind == "unknown":
        return [first]
    if not may_be_cleanup(first):
        return [process for process in abnormal if _way(process) == _way(first)]
    # A launcher learns of a rank's end a moment before we do, and those that it kills may then be quicker to go.
    if own := [process for process in together if _failure(process).kind != "unknown" and not may_be_cleanup(process)]:
        return first_of(own)
    leaver = in_order[0]
    if leaver is not first and failure.time - _failure(leaver).time < CLEANUP_SECONDS:
        return [leaver]
    # A launcher treats all the others alike, so a lone SIGKILL among its SIGTERMs came first, though seen later.
    soon = [process for process in abnormal if _failure(process).time - failure.time < GRACE_SECONDS]
    by_kill = [process for process in soon if _failure(process).signal == "SIGKILL"]
    if len(by_kill) == 1 and len(soon) > 2:
        return by_kill
    return [process for process in together if _way(process) == _way(first)] if failure.signal == "SIGTERM" else [first]


def _is_toolchains(frame: Frame) -> bool:
    return bool(TOOLCHAIN_FILE.search(frame.file or "") or TOOLCHAIN_MODULE.search(frame.module or ""))


def trail(process: Process) -> list[Frame]:
    """Where it failed or was last seen, and the callers, innermost first. The MPI and the runtimes are left out."""
    if process.failure and process.failure.traceback:
        return list(process.failure.traceback)
    if not process.threads:
        return []
    thread = stacks.stuck_thread(process)
    frames = stacks.interleaved(thread.frames, thread.python) if thread.python else thread.frames
    return [
        frame
        for frame in frames
        if (frame.module or frame.file)
        and not (stacks.is_system(frame) or stacks.is_mpi(frame) or _is_toolchains(frame) or frame.function == "_start")
    ]


def _likeness(process: Process) -> object:
    """Messages often hold a rank's own numbers, so they do not count."""
    failure = _failure(process)
    places = [(f.function, f.file, f.line) for f in trail(process)[:2] if failure.look_age is None]
    if failure.access == "stack":  # It may run out anywhere in a recursion.
        places = []
    return failure.kind, failure.signal, failure.access, failure.status, failure.exception, tuple(places)


def sorts(failed: Iterable[Process]) -> list[Sort]:
    """The earliest first."""
    found: dict[object, Sort] = {}
    for process in sorted(failed, key=lambda process: _failure(process).time):
        found.setdefault(_likeness(process), Sort([], process, _failure(process))).ranks.append(process.world_rank or 0)
    for sort in found.values():
        sort.ranks.sort()
    return list(found.values())


def in_job(job: Job) -> list[Sort]:
    return sorts(job.processes[rank] for rank in job.ranks_where(lambda process: process.failure))


def one_of_each_sort(processes: Iterable[Process]) -> list[int]:
    """Among the ranks that are held."""
    held = (process for process in processes if process.failure and process.condition != "dead")
    return [sort.process.world_rank or 0 for sort in sorts(held)]


def _senders(job: Job, rank: int, receive: FailedReceive) -> Iterable[tuple[int, Sequence[Envelope]]]:
    """Each rank that the receive could match, with the last messages that it sent here."""
    member = next((each for each in job.members[rank] if each.comm.handle == receive.communicator), None)
    if member is None:
        return
    peer = receive.operation.peer
    senders = [ranks.member(member.peers or (), peer)] if isinstance(peer, int) else ranks.members(member.peers or ())
    for sender in senders:
        if sender is not None and sender in member.communicator.places:
            theirs = member.communicator.seen[sender]
            to_us = (each for each in theirs.comm.traffic or () if ranks.member(theirs.peers or (), each.peer) == rank)
            yield sender, next((each.recent for each in to_us), ())


def truncation(job: Job, sort: Sort) -> Truncation | None:
    """None unless all the messages that could be the one are alike."""
    if "truncat" not in (sort.failure.message or "").lower():
        return None
    found = {
        Truncation(receive, sender, envelope): None
        for receive in sort.failure.receives
        for sender, envelopes in _senders(job, sort.process.world_rank or 0, receive)
        for envelope in envelopes
        if receive.operation.tag in ("any", envelope.tag) and (envelope.bytes or 0) > (receive.operation.bytes or 0)
    }
    return next(iter(found)) if len(found) == 1 else None
