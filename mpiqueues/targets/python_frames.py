"""The Python stacks of a rank: by way of py-spy if it is live, and of pystack from its core."""

from __future__ import annotations

import importlib.util
import json
import os
import sys
import time
from collections.abc import Sequence
from typing import Any

from .. import codec
from ..base import commands, paths
from ..errors import Error
from ..model import Frame, Process, Thread, stacks

ADVICE = "to see Python files and lines, install {0}: pip install {0}"
INTERPRETER_FUNCTIONS = ("_PyEval_", "PyEval_", "Py_RunMain", "Py_BytesMain")
SECONDS = 20
SIDE_BY_SIDE = 16
UPGRADE = "Python 3.12 takes py-spy 0.4.0, and 3.14 takes 0.4.2: pip install --upgrade py-spy"
# `-m` would take modules from the current folder, which holds a job's files.
CORE_READER = "import sys; sys.path[0] = sys.argv[1]; import mpiqueues.targets.core_python as c; c.main(*sys.argv[2:])"
PARENT = os.path.dirname(paths.PACKAGE)


def _runs_python(thread: Thread) -> bool:
    return any((frame.function or "").startswith(INTERPRETER_FUNCTIONS) for frame in thread.frames)


def _command(process: Process, program: str | None) -> list[str] | None:
    """What prints the rank's Python stacks, if that is installed. `program` is that of its core."""
    if process.core:
        if not program or importlib.util.find_spec("pystack") is None:
            return None
        return [sys.executable, "-c", CORE_READER, PARENT, process.core, program]
    py_spy = commands.which(os.path.join(os.path.dirname(sys.executable), "py-spy")) or commands.which("py-spy")
    flags = ["--json", "--full-filenames", "--nonblocking", "--pid", str(process.pid)]
    return [py_spy, "dump", *flags] if py_spy else None


def _frame(described: Any) -> Frame:
    """A frame that is not an entry to the interpreter shares its caller's native frame, as an inlined one does."""
    is_entry = described.get("is_entry", True) or described.get("is_shim_entry")  # The second is from Python 3.12.
    return Frame(str(described["name"]), str(described["filename"]), int(described["line"]), inline=not is_entry)


def _failure(errors: bytes) -> str:
    """py-spy starts with its message, and a traceback of pystack's ends with it."""
    lines = [line.strip() for line in errors.decode(errors="replace").splitlines() if line.strip()] or ["no message"]
    said = lines[-1] if lines[0].startswith("Traceback") else lines[0].removeprefix("Error: ")
    return f"{said[:200].rstrip('.')}; {UPGRADE}" if "version" in said.lower() else said[:200]


def _dump(command: Sequence[str], process: Process, seconds: float) -> dict[int | None, list[Frame]]:
    """By thread id. Raises `Error` with the reason for a failure."""
    try:
        status, output, errors = commands.run(command, seconds)
        if status:
            raise Error(_failure(errors))
        by_thread = {each["os_thread_id"]: list(map(_frame, each["frames"])) for each in json.loads(output)}
    except TimeoutError:
        raise Error("it ran out of time") from None
    except (OSError, ValueError, TypeError, LookupError) as error:
        raise Error(f"it could not be run, or its output was not understood ({error})") from None
    pythonic = [thread for thread in process.threads if _runs_python(thread)]
    if len(pythonic) == len(by_thread) == 1:  # Without pausing, py-spy cannot always tell a thread's id.
        return {pythonic[0].id: next(iter(by_thread.values()))}
    return by_thread


def _with_frames(thread: Thread, frames: list[Frame]) -> Thread:
    thread = codec.replace(thread, python=tuple(frames))
    if not thread.call or not frames:
        return thread
    own, caller = stacks.users_python_place(frames), frames[0]
    user = None if own is caller else own
    call = codec.replace(thread.call, file=caller.file, line=caller.line, caller=caller.function, user=user)
    return codec.replace(thread, call=call)


def _has_python(process: Process) -> bool:
    """mpi4py calls MPI_Finalize from an exit hook, when the interpreter has no frames left."""
    names = {frame.function for thread in process.threads for frame in thread.frames}
    has_ended = "Py_FinalizeEx" in names and names.isdisjoint(stacks.INTERPRETER_LOOPS)
    return process.pid is not None and not has_ended and any(map(_runs_python, process.threads))


def add(process: Process, program: str | None = None, seconds: float = SECONDS) -> Process:
    if not _has_python(process):
        return process
    tool = "pystack" if process.core else "py-spy"
    command = _command(process, program)
    if not command:
        return codec.replace(process, notes=(*process.notes, ADVICE.format(tool)))
    try:
        by_thread = _dump(command, process, seconds)
    except Error as error:
        return codec.replace(process, notes=(*process.notes, f"no Python frames, since {tool} failed: {error}"))
    threads = tuple(_with_frames(t, by_thread.get(t.id, [])) for t in process.threads)
    call = next((new.call for old, new in zip(process.threads, threads) if old.call == process.call), process.call)
    return codec.replace(process, threads=threads, call=call)


def add_to_all(processes: Sequence[Process], deadline: float) -> list[Process]:
    """For live ranks, side by side. The deadline is on the monotonic clock."""
    if not any(map(_has_python, processes)):
        return list(processes)
    from concurrent.futures import ThreadPoolExecutor  # Slow to import, since it takes `logging`.

    with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
        return list(pool.map(lambda each: add(each, None, min(deadline - time.monotonic(), SECONDS)), processes))
