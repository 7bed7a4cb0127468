"""The Python file and line from which an mpi4py rank called MPI, by way of py-spy."""

from __future__ import annotations

import contextlib
import json
import os
import sys

from .. import codec, stacks
from ..model import Frame, Process, Thread

ADVICE = "to see Python files and lines, install py-spy: pip install py-spy"


def _runs_python(thread: Thread) -> bool:
    return any(
        (frame.function or "").startswith(("_PyEval_", "PyEval_", "Py_RunMain", "Py_BytesMain"))
        for frame in thread.frames
    )


def _dump(program: str, pid: int) -> dict[int | None, list[Frame]]:
    import subprocess

    with contextlib.suppress(OSError, ValueError, TypeError, LookupError, subprocess.SubprocessError):
        command = [program, "dump", "--json", "--full-filenames", "--nonblocking", "--pid", str(pid)]
        output = subprocess.run(command, capture_output=True, timeout=10, check=True).stdout
        return {
            thread["os_thread_id"]: [
                Frame(str(f["name"]), str(f["filename"]), int(f["line"])) for f in thread["frames"]
            ]
            for thread in json.loads(output)
        }
    return {}


def _with_frames(thread: Thread, frames: list[Frame]) -> Thread:
    thread = codec.replace(thread, python=tuple(frames))
    if not thread.call or not frames:
        return thread
    own = stacks.users_python_place(frames)
    caller = frames[0]
    return codec.replace(
        thread,
        call=codec.replace(
            thread.call, file=caller.file, line=caller.line, caller=caller.function, user=None if own is caller else own
        ),
    )


def add(process: Process) -> Process:
    pythonic = [thread for thread in process.threads if _runs_python(thread)]
    if not pythonic or process.pid is None:
        return process
    import shutil

    program = shutil.which("py-spy", path=os.path.dirname(sys.executable)) or shutil.which("py-spy")
    if not program:
        return codec.replace(process, notes=(*process.notes, ADVICE))
    by_thread = _dump(program, process.pid)
    if len(pythonic) == len(by_thread) == 1:  # Without pausing, py-spy cannot always tell a thread's id.
        by_thread = {pythonic[0].id: next(iter(by_thread.values()))}
    threads = tuple(_with_frames(thread, by_thread.get(thread.id, [])) for thread in process.threads)
    call = next((new.call for old, new in zip(process.threads, threads) if old.call == process.call), process.call)
    return codec.replace(process, threads=threads, call=call)
