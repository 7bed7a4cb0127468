"""What a profile keeps of a stack: the place in the user's code, and the path of functions to it."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Sequence

from ...base import demangle
from ...explain.profile.batch import SEPARATOR, Site
from ...model import Frame, Thread, stacks

MAX_DEPTH = 60
MAX_NAME = 200
UNNAMED_CALL = "an MPI call"
WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# A wrapper's name says what MPI does, and otherwise has only words that say nothing of the program.
MPI_WORD = re.compile(
    r"p?mpi?|comm|(i|all|iall)?(reduce|gather|scatter|b(road)?cast|barrier|send|recv|receive|sendrecv|wait|probe"
    r"|alltoall|g?sum|g?max|g?min)(all|any|some|[a-z])?"
)
EMPTY_WORD = re.compile(r".{1,3}|global|parallel|wrap(per)?|base|real|double|float|complex|integer|requests?|prod")
MPI_SCOPE = re.compile(r"(Pstream\w*|(^|:)mpi|[cC]ommunicator)::")
THREAD_RUNTIME = re.compile(r"lib(gomp|i?omp5?|nvomp|craymp|tbb)[.-]")


def _name(frame: Frame) -> str:
    name = demangle.short(frame.function) if frame.function else f"[{os.path.basename(frame.module or 'unknown')}]"
    return name[:MAX_NAME]


@functools.lru_cache(maxsize=4096)
def is_wrapper(function: str) -> bool:
    """Such as mp_sum, Foam::reduce or my_allreduce, but not send_halo."""
    words = [word.lower() for word in WORD.findall(function.rpartition("::")[2])]
    others = [word for word in words if not MPI_WORD.fullmatch(word)]
    return bool(MPI_SCOPE.search(function)) or (others != words and all(map(EMPTY_WORD.fullmatch, others)))


def _most_telling(frames: Sequence[Frame]) -> Frame | None:
    """The innermost that has a line of the user's, or else a line of Python, or else a name.

    Python that a library generates has a file such as "<string>".
    """
    named = [frame for frame in frames if frame.function and frame.function != "_start"]
    own = (frame for frame in named if frame.file and frame.file[0] != "<" and stacks.is_own(frame))
    python = (frame for frame in named if frame.module is None)
    return next(own, None) or next(python, None) or next(iter(named or frames), None)


def site_of(thread: Thread) -> Site:
    call = (thread.call.function or UNNAMED_CALL) if thread.call else None
    frames = [frame for frame in stacks.outside_call(thread) if not stacks.is_system(frame)]
    callers = [frame for frame in frames if not is_wrapper(_name(frame))] if call else []
    place = _most_telling(callers or frames)
    if place is None:
        return Site(call)
    if stacks.is_interpreter(place):
        return Site(call, "Python code")
    inner = frames[: frames.index(place)] if call and place.file else []
    if place.module is None:  # A line of Python calls MPI by way of an extension, which is no wrapper.
        inner = [frame for frame in inner if frame.module is None]
    through = _name(inner[-1]) if inner else None
    if not place.function and place.offset is not None and call:  # It tells a stripped program's calls apart.
        return Site(call, f"{os.path.basename(place.module or '')}+{place.offset:#x}")
    return Site(call, _name(place), place.file, place.line, through)


def path_of(thread: Thread) -> str:
    """Outermost first, without the C library's start and without the MPI's internals."""
    frames = stacks.outside_call(thread)
    if len(frames) > 2 and stacks.is_system(frames[-2]) and not stacks.is_system(frames[-1]):
        frames.pop()  # It is _start, which has no name in a stripped program.
    while len(frames) > 1 and stacks.is_system(frames[-1]):
        frames.pop()
    names: list[str] = []
    for frame in reversed(frames):
        is_python = frame.module is None and frame.file
        name = f"{_name(frame)} ({os.path.basename(frame.file or '')})" if is_python else _name(frame)
        if frame.function or names[-1:] != [name]:
            names.append(name)
    if thread.call:
        names.append(thread.call.function or UNNAMED_CALL)
    if len(names) > MAX_DEPTH:
        names[MAX_DEPTH // 2 : -MAX_DEPTH // 2] = ["..."]
    return SEPARATOR.join(names)


def is_idle(thread: Thread) -> bool:
    """Whether it does none of the program's work even if it runs: it spins for its team, or is the MPI's own."""
    if thread.call:
        return False
    if stacks.mpi_depth(thread.frames) or (thread.frames and "sched_yield" in (thread.frames[0].function or "")):
        return True
    frame = next((frame for frame in thread.frames if not stacks.is_system(frame)), Frame())
    is_runtimes = THREAD_RUNTIME.match(os.path.basename(frame.module or ""))
    return bool(is_runtimes or (not frame.file and stacks.WAITS_FOR_TEAM.match(frame.function or "")))
