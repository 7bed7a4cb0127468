"""The pipe by which a tracked rank says that it is about to die. csrc/tracker/hold.h is the other end.

The rank is held for as long as the pipe stays open here. It writes fields, each `NAME=VALUE` and a zero byte:

    started                     MPI is starting
    finished                    the rank exits, after MPI_Finalize
    kind, time, thread          a failure begins. Some of the following come next, and `held` comes last
    signal, code, address, access, sender
    status                      of an exit, or of MPI_Abort
    message, output             the runtime's own, and the end of standard error
    c++, python, frame...       an exception's type, and for Python its traceback
    receive, peer, tag, count, size, datatype     for each receive of a call that has failed
"""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Sequence
from typing import Any

from .. import codec
from ..base import demangle, procfs
from ..base.patterns import lazy
from ..model import FailedReceive, Failure, Frame, Operation, Process, Thread, Wild, stacks
from . import vitals

MARK = stat.S_IFIFO | stat.S_ISVTX | 0o600
MOST_BYTES = 1 << 16
MOST_TEXT = 600
HOLDER, HANDLER = "mqt_hold", "mqt_on_fault"  # Functions of the tracker.
TRACKER = "libmpiqueues_track"
FORTRAN_ERROR = lazy(r"(?m)^(?:(?:At line \d+ of|In) file .*\n)?(?:Fortran runtime error|ERROR STOP|STOP) ?.*")

Fields = Sequence[tuple[str, str]]


class Pipe:
    def __init__(self, descriptor: int) -> None:
        self.descriptor, self._data = descriptor, b""

    def read(self) -> bool:
        """Takes what has come. False once there can be no more."""
        try:
            data = os.read(self.descriptor, MOST_BYTES)
        except BlockingIOError:
            return True
        self._data += data
        return bool(data) and len(self._data) < MOST_BYTES

    def _fields(self) -> Fields:
        *whole, _ = self._data.decode(errors="replace").split("\0")
        return [field.partition("=")[::2] for field in whole]

    @property
    def has_finished(self) -> bool:
        return ("finished", "") in self._fields()

    def failure(self) -> Failure | None:
        """None until the rank is held, and for a notice that is damaged."""
        fields = self._fields()
        with contextlib.suppress(ValueError, KeyError, OverflowError):
            return _failure(fields) if ("held", "") in fields else None
        return None


def find(pid: int) -> Pipe | None:
    """Only pipes are examined, since a file's own file system may be stuck."""
    with contextlib.suppress(OSError):
        for number in os.listdir(f"/proc/{pid}/fd"):
            path = f"{pid}/fd/{number}"
            if (procfs.link(path) or "").startswith("pipe:") and os.stat(f"/proc/{path}").st_mode == MARK:
                return Pipe(os.open(f"/proc/{path}", os.O_RDONLY | os.O_NONBLOCK))
    return None


def _signed(text: str) -> int:
    number = int(text)
    return number - (1 << 64) if number >> 63 else number


def _wild(text: str) -> Wild:
    return "any" if _signed(text) < 0 else int(text)


def _receives(fields: Fields) -> tuple[FailedReceive, ...]:
    receives = []
    for start in (index for index, (name, _) in enumerate(fields) if name == "receive"):
        row = dict(fields[start : start + 6])
        count, size = int(row["count"]), int(row["size"])
        peer, tag, datatype = _wild(row["peer"]), _wild(row["tag"]), row["datatype"] or None
        operation = Operation(peer, tag=tag, bytes=count * size, count=count, datatype=datatype, datatype_size=size)
        receives.append(FailedReceive(int(row["receive"]), operation))
    return tuple(receives)


def _python_frame(text: str) -> Frame:
    line, function, file = text.split(" ", 2)
    return Frame(function, file, int(line) if line.isdigit() else None)


def _sender(pid: int) -> str:
    """It is 0 for a process outside the rank's pid namespace."""
    status = procfs.stat(pid) if pid else None
    return f"process {pid} ({status.name})" if status else f"process {pid}" if pid else "another process"


def _failure(fields: Fields) -> Failure:
    given = dict(fields)
    message = given.get("message") or "".join(FORTRAN_ERROR.findall(given.get("output", ""))[-1:])
    checked: Any = codec.decode(Failure, {"kind": given["kind"], "access": given.get("access") or None})
    return Failure(
        checked.kind,
        int(given["time"]) / 1e9,
        thread=int(given["thread"]),
        signal=vitals.signal_name(int(given["signal"])) if "signal" in given else None,
        code=_signed(given["code"]) if "code" in given else None,
        address=int(given["address"]) if "address" in given else None,
        access=checked.access,
        sender=_sender(int(given["sender"])) if "sender" in given else None,
        status=_signed(given["status"]) if "status" in given else None,
        exception=demangle.cxx_type(given["c++"]) if "c++" in given else given.get("python"),
        message=message.strip()[:MOST_TEXT] or None,
        traceback=tuple(_python_frame(value) for name, value in fields if name == "frame"),
        receives=_receives(fields),
    )


def _is_trackers(frame: Frame) -> bool:
    return os.path.basename(frame.module or "").startswith(TRACKER)


def _held_thread(process: Process) -> Thread | None:
    return next((each for each in process.threads if any(f.function == HOLDER for f in each.frames)), None)


def _is_in_handler(thread: Thread) -> bool:
    return any(frame.function == HANDLER for frame in thread.frames)


def without_holding(process: Process, from_signal: bool = True) -> Process:
    """Without the tracker's frames that hold a dying rank, which would pass for an MPI call."""
    thread = _held_thread(process)
    if thread is None:
        return process
    names = [frame.function for frame in thread.frames]
    if from_signal and _is_in_handler(thread):
        start = names.index(HANDLER) + 2  # The next frame is the kernel's way back from a handler.
    else:
        start = names.index(HOLDER)
        while start < len(names) and _is_trackers(thread.frames[start]) and not stacks.c_spelling(names[start]):
            start += 1
    frames = thread.frames[start:] or thread.frames
    failed = codec.replace(thread, frames=frames, call=stacks.call_of(frames), sleep=None)
    threads = tuple(failed if each is thread else each for each in process.threads)
    return codec.replace(process, threads=threads, call=failed.call)


def as_it_failed(process: Process, failure: Failure) -> Process:
    """A held rank with its failure. Unchanged if the look came too early."""
    thread = _held_thread(process)
    if thread is None:
        return process
    from_signal = bool(failure.signal) and _is_in_handler(thread)
    if not from_signal and failure.kind != "signal":  # The program's handler was done with that signal.
        failure = codec.replace(failure, signal=None, code=None, address=None, access=None, sender=None)
    # The rank knows its threads by their ids in its own pid namespace.
    return codec.replace(without_holding(process, from_signal), failure=codec.replace(failure, thread=thread.id))
