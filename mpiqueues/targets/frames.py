"""What a thread's frames hold, in a live process or a core: the user's variables, and any abnormal flow."""

from __future__ import annotations

import functools
import itertools
import signal
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .. import _direct
from ..model import Abnormal, Frame, Thread, stacks
from . import expressions, sources
from .expressions import Found, Kind, Path
from .native import FRAME, NativeTarget
from .variables import Viewpoint

FAULTS = ("SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT")
SIGNAL_NAMES = {number.value: number.name for number in signal.Signals}
# These steer a program, and are no errors.
ORDINARY_EXCEPTIONS = ("StopIteration", "StopAsyncIteration", "GeneratorExit")
MAX_MESSAGE = 200


class Stack(NamedTuple):
    """One thread at one moment."""

    thread: int
    unwound: bytes = b""  # An array of `struct mq_frame`.
    top: int = 0  # The stack pointer, and a copy of the stack from there on. A core needs none.
    stack: bytes = b""
    why_not: str | None = None

    @property
    def packed(self) -> tuple[bytes, int, bytes]:
        return self.unwound, self.top, self.stack


def _native_viewpoint(target: NativeTarget, stack: Stack, index: int, level: int, frame: Frame) -> Viewpoint:
    where = (target.native, stack.packed, index, level)
    return Viewpoint(
        frame,
        lambda path: Found(*_direct.variable(*where, path)),
        lambda: [(name, Found(*found)) for name, found in _direct.local_variables(*where)],
    )


def _python_viewpoint(target: NativeTarget, address: int, frame: Frame) -> Viewpoint:
    @functools.cache
    def read(path: Path) -> Found:
        return Found(*_direct.python_variable(target.native, address, path))

    return Viewpoint(
        frame, read, lambda: [(name, Found(*found)) for name, found in _direct.python_locals(target.native, address)]
    )


def viewpoints(target: NativeTarget, stack: Stack, python: Sequence[Frame] = ()) -> Iterator[Viewpoint]:
    """The user's frames, innermost first; Python's come last, with their lines if a look has found them as `python`."""
    places = target.places(stack.unwound)
    for index, frames in enumerate(places[:-1]):
        for level, frame in zip(reversed(range(len(frames))), frames):
            if frame.file and stacks.is_own(frame):
                yield _native_viewpoint(target, stack, index, level, frame)
    known = list(python)
    for function, file, _, address in _direct.python_frames(target.native, stack.thread, target.is_main(stack.thread)):
        same = (each for each in known if each.file == file and (each.function or "").rpartition(".")[2] == function)
        frame = next(same, Frame(function, file))
        known = known[known.index(frame) + 1 :] if frame.line else known
        if stacks.is_own(frame):
            yield _python_viewpoint(target, address, frame)


def _bare(frame: Frame | None) -> Frame | None:
    return frame and (Frame(frame.function, frame.file, frame.line) if frame.file else frame)


def _signal(target: NativeTarget, stack: Stack, thread: Thread) -> Abnormal | None:
    """A profiler's handler comes and goes, so only one that is blocked, or that a fault has started, counts."""
    rows = list(FRAME.iter_unpack(stack.unwound))
    index = max((index for index, row in enumerate(rows) if row[3]), default=None)
    if index is None:
        return None
    name = SIGNAL_NAMES.get(_direct.signal_of(target.native, stack.packed, index, target.blocked(stack.thread)))
    if name not in FAULTS and thread.state == "R" and not thread.call:
        return None
    interrupted = list(itertools.chain(*target.places(stack.unwound)[index + 1 :]))
    return Abnormal("signal", name, origin=_bare(stacks.users_place(interrupted) or next(iter(interrupted), None)))


def _message(name: str, arguments: Sequence[Found]) -> str | None:
    """Much as Python prints it."""
    plain = [found for found in arguments if found.kind in (Kind.SCALAR, Kind.STRING)]
    if len(plain) == 1 and name != "KeyError":
        return plain[0].text[:MAX_MESSAGE]
    return ", ".join(map(expressions.spelled, plain))[:MAX_MESSAGE] or None


def _python_exception(target: NativeTarget, stack: Stack) -> Abnormal | None:
    raised = _direct.raised(target.native, stack.thread, target.is_main(stack.thread))
    if raised is None or raised[0] in ORDINARY_EXCEPTIONS:
        return None
    name, arguments, traceback = raised
    origin = stacks.users_python_place(
        [Frame(function, file, line or None) for function, file, line, _ in traceback[::-1]]
    )
    if name == "SystemExit":
        return Abnormal("exit", "sys.exit", origin=origin)
    return Abnormal("exception", name, _message(name, [Found(*each) for each in arguments]), origin)


def _may_be_cxx(frame: Frame) -> bool:
    is_runtime = stacks.is_mpi(frame) or stacks.is_system(frame) or stacks.is_interpreter(frame)
    return not is_runtime and frame.function != "_start" and sources.language(frame.file) not in ("c", "fortran")


def _thrown(target: NativeTarget, stack: Stack) -> Abnormal | None:
    """The MPI's own frames are many, and none of them is being left."""
    inside = itertools.takewhile(lambda frames: not stacks.is_users(frames[-1]), target.places(stack.unwound))
    start = max(len(list(inside)) - 1, 0) * FRAME.size
    found = _direct.thrown(target.native, (stack.unwound[start:], stack.top, stack.stack))
    return found and Abnormal("exception", found[0].removeprefix("typeinfo name for "), found[1] or None)


def _exit(frames: Sequence[Frame]) -> Abnormal | None:
    """A return from `main` also ends in `exit`, but is the usual way to end."""
    for index, frame in enumerate(frames):
        if frame.function == "Py_Exit":
            return Abnormal("exit", "sys.exit")
        if frame.function == "exit" and stacks.is_system(frame):
            callers = [each for each in frames[index + 1 :] if not stacks.is_system(each) and each.function != "_start"]
            if callers and not any(map(stacks.is_interpreter, callers)):
                return Abnormal("exit", "exit", origin=_bare(stacks.users_place(callers) or callers[0]))
    return None


def abnormal_flow(target: NativeTarget, stack: Stack, thread: Thread) -> Abnormal | None:
    if not stack.unwound:
        return None
    found = _signal(target, stack, thread) or _python_exception(target, stack)
    if not found and any(map(_may_be_cxx, thread.frames)):
        found = _thrown(target, stack)
    return found or _exit(thread.frames)
