"""The Python file and line from which an mpi4py rank called MPI, by way of py-spy."""

from __future__ import annotations

import contextlib
import json
import os
import re
import sys
from collections.abc import Mapping
from typing import Any

from .. import codec, stacks
from ..model import Frame, Process, Scope, Thread, Variable

ADVICE = "to see Python files and lines, install py-spy: pip install py-spy"
# As py-spy spells numbers, truth values, None and short strings.
SCALAR = re.compile(r'-?\d[\d.e+-]{0,40}|-?inf|NaN|True|False|None|"[^"]{0,24}"')
NUMPY_SCALAR = re.compile(r"(?:np|numpy)\.\w+\((.*)\)")


def _runs_python(thread: Thread) -> bool:
    return any(
        (frame.function or "").startswith(("_PyEval_", "PyEval_", "Py_RunMain", "Py_BytesMain"))
        for frame in thread.frames
    )


def _py_spy() -> str | None:
    import shutil

    return shutil.which("py-spy", path=os.path.dirname(sys.executable)) or shutil.which("py-spy")


def _scalars(described: Any) -> list[Variable]:
    spelled = ((str(each["name"]), NUMPY_SCALAR.sub(r"\1", str(each["repr"]))) for each in described or ())
    return [Variable(name, value) for name, value in spelled if SCALAR.fullmatch(value)]


def _dump(program: str, pid: int, *flags: str) -> dict[int | None, list[Scope]]:
    import subprocess

    with contextlib.suppress(OSError, ValueError, TypeError, LookupError, subprocess.SubprocessError):
        command = [program, "dump", "--json", "--full-filenames", "--nonblocking", *flags, "--pid", str(pid)]
        output = subprocess.run(command, capture_output=True, timeout=10, check=True).stdout
        return {
            thread["os_thread_id"]: [
                Scope(Frame(str(f["name"]), str(f["filename"]), int(f["line"])), tuple(_scalars(f.get("locals"))))
                for f in thread["frames"]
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
    program = _py_spy()
    if not program:
        return codec.replace(process, notes=(*process.notes, ADVICE))
    by_thread = _dump(program, process.pid)
    if len(pythonic) == len(by_thread) == 1:  # Without pausing, py-spy cannot always tell a thread's id.
        by_thread = {pythonic[0].id: next(iter(by_thread.values()))}
    threads = tuple(_with_frames(thread, [s.frame for s in by_thread.get(thread.id, [])]) for thread in process.threads)
    call = next((new.call for old, new in zip(process.threads, threads) if old.call == process.call), process.call)
    return codec.replace(process, threads=threads, call=call)


def scopes(threads: Mapping[int, tuple[int, Thread]]) -> dict[int, tuple[Scope, ...]]:
    """The local variables in the user's Python frames, from the pid and one thread of each rank that has such."""
    pythonic = {rank: (pid, thread) for rank, (pid, thread) in threads.items() if thread.python}
    program = _py_spy() if pythonic else None
    if not program:
        return {}
    from concurrent.futures import ThreadPoolExecutor

    from . import variables

    def read(pid: int, thread: Thread) -> tuple[Scope, ...]:
        by_thread = _dump(program, pid, "--locals")
        found = next(iter(by_thread.values())) if len(by_thread) == 1 else by_thread.get(thread.id, [])
        own = [scope for scope in found if stacks.is_users_python(scope.frame)][: variables.MAX_FRAMES]
        return tuple(variables.scope_of(scope.frame, map(variables.Found, scope.variables)) for scope in own)

    with ThreadPoolExecutor() as pool:
        return dict(zip(pythonic, pool.map(read, *zip(*pythonic.values()))))
