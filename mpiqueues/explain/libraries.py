"""Where ranks stand in the user's own code, when it is a library such as PETSc or HDF5 that has called MPI.

Ranks in one call of such a library may be in several MPI calls, so those can point at the wrong ranks.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .. import codec
from ..base import demangle
from ..model import Frame, Process, Thread, stacks
from ..proof.job import Job
from . import findings as found
from .components import minority

# The findings that only compare the ranks' MPI calls.
ABOUT_CALLS = (
    found.DifferentCollectives, found.Diverged, found.MissingFromCollective, found.Finalized, found.Cycle,
    found.SkippedExchange, found.LikelyDeadlock,
)  # fmt: skip
BY_NUMBERS = (found.DifferentCollectives, found.MissingFromCollective)  # These blame the smaller side.


class Standing(NamedTuple):
    own: tuple[Frame, ...] = ()  # The user's frames, innermost first.
    entry: str | None = None  # The library's function that they called; None if they called MPI itself.
    has_left_script: bool = False  # Python is shutting down.


class Sides(NamedTuple):
    """The stuck ranks, by where they stand. The smaller side is first."""

    standings: list[tuple[Standing, list[int]]]
    culprits: Sequence[int]


@dataclass
class InLibrary(found.Finding):
    """A finding about MPI calls, of which the user's own calls tell better."""

    evidence = found.Evidence.CALLS
    beneath: found.Finding
    sides: Sides


def _may_be_entry(frame: Frame) -> bool:
    """Not what only connects Python to a library or to MPI."""
    is_glue = "mpi4py" in (frame.module or frame.file or "").split(os.sep) or (frame.function or "").startswith("__pyx")
    return bool(frame.function) and not (is_glue or stacks.is_system(frame) or stacks.is_interpreter(frame))


def _standing_of(thread: Thread) -> Standing:
    frames: Sequence[Frame] = thread.frames[stacks.mpi_depth(thread.frames) :]
    functions = {frame.function for frame in frames}
    if thread.python:
        frames = stacks.interleaved(frames, thread.python)
    own = [frame for frame in frames if stacks.is_own(frame)]
    has_left_script = "Py_RunMain" in functions and functions.isdisjoint(stacks.INTERPRETER_LOOPS)
    if not own and not has_left_script:
        return Standing()
    inner = frames[: frames.index(own[0])] if own else frames
    entry = next((frame.function for frame in reversed(inner) if _may_be_entry(frame)), None)
    places = tuple(codec.replace(frame, address=None, inline=False) for frame in own)
    return Standing(places, entry and demangle.short(entry), has_left_script)


def standing(process: Process) -> Standing:
    """Of a rank that is in an MPI call."""
    thread = next((thread for thread in process.threads if thread.call and thread.call == process.call), None)
    return _standing_of(thread) if thread else Standing()


def _may_use_library(process: Process) -> bool:
    return bool(process.call and process.call.user) or any(thread.python for thread in process.threads)


def is_librarys_own(job: Job, near_miss: found.Finding) -> bool:
    """Whether a message seems to have the wrong peer only because a rank is missing from a library's call."""
    if not isinstance(near_miss, found.NearMiss) or near_miss.difference not in ("source", "destination"):
        return False
    waiter, awaited = near_miss.receive.member.process, near_miss.receive.operation.world_peer
    if not _may_use_library(waiter) or not (place := standing(waiter)).entry:
        return False
    involved = (
        job.processes.get(rank)
        for rank in (near_miss.stray.source, near_miss.stray.destination.rank, awaited)
        if isinstance(rank, int)
    )
    sender, *others = (standing(process) if process else None for process in involved)
    return sender == place and any(other != place for other in others)


def sides(job: Job, stuck: Collection[int], leading: found.Finding | None) -> Sides | None:
    """None unless the ranks stand at one or two places, a library is involved, and that explains `leading`."""
    if not isinstance(leading, ABOUT_CALLS) or not any(rank in stuck for rank in job.ranks_where(_may_use_library)):
        return None
    of_sample: dict[int, list[int]] = {}  # By its id, the ranks that stand where it does.
    by_standing: dict[Standing, list[int]] = {}
    for rank in sorted(stuck):
        sample = job.samples[rank]
        if id(sample) not in of_sample:
            of_sample[id(sample)] = by_standing.setdefault(standing(sample), [])
            if len(by_standing) > 2 or Standing() in by_standing:
                return None
        of_sample[id(sample)].append(rank)
    standings = sorted(by_standing.items(), key=lambda side: len(side[1]))
    # mpi4py's calls on objects are made of several MPI calls too, but leave no frame with a name.
    is_split = len(standings) == 2 and bool(leading.culprits) and list(leading.culprits) not in by_standing.values()
    if not any(place.entry for place in by_standing) and not (is_split and isinstance(leading, BY_NUMBERS)):
        return None
    if len(standings) == 1:
        return Sides(standings, leading.culprits) if leading.culprits else None
    odd = minority([members for _, members in standings])
    is_only_a_count = isinstance(leading, BY_NUMBERS) or not leading.culprits
    if is_only_a_count:
        return Sides(standings, odd)
    return Sides(standings, leading.culprits) if list(leading.culprits) in by_standing.values() else None
