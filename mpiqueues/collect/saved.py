"""A job from files: cores, recordings, the tracker's dumps, and saved JSON."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Sequence

from .. import codec
from ..base import files
from ..errors import BadFile, Error
from ..model import Process, Scope, Snapshot, stacks
from ..readers.options import Options
from ..targets import cores, python_frames, recording
from . import dumps, through_gdb
from .collector import why_no_direct_reader
from .look import look

DUMP_SUFFIX = ".mqdump"
ADVICE = "give the files that a job left, or a process id"


def _kind(path: str) -> str | None:
    if not os.path.isfile(path):  # A pipe can be read only once, and only JSON comes through one.
        return "json"
    try:
        with open(path, "rb") as file:
            head = file.read(256)
    except OSError as error:
        raise BadFile(f"cannot read {path}: {error.strerror}; check its permissions") from None
    if path.endswith(DUMP_SUFFIX):
        return "dump"
    if head.startswith(recording.MAGIC):
        return "recording"
    if head.startswith(files.GZIP_MAGIC) or (b"{" in head and codec.may_be_json(head)):
        return "json"
    return "core" if cores.is_core(path) else None


def expand(targets: Sequence[str]) -> list[str]:
    """A folder stands for the dumps in it, or failing those its cores and recordings, or else its JSON."""
    paths = []
    for target in targets:
        if not os.path.exists(target):
            raise BadFile(f"{target} is neither a process id nor a file; check the name")
        if not os.path.isdir(target):
            paths.append(target)
            continue
        inside = [path for name in sorted(os.listdir(target)) if os.path.isfile(path := os.path.join(target, name))]
        kinds = {path: _kind(path) for path in inside}
        choices = (
            [p for p in inside if kinds[p] in wanted] for wanted in (("dump",), ("core", "recording"), ("json",))
        )
        paths += next(filter(None, choices), [])
        if not any(kinds.values()):
            raise BadFile(
                f"the folder {target} holds no dumps, cores, recordings or JSON; under `track --dump`, send each rank "
                f"its signal first (`kill -USR2 PID`), or else {ADVICE}"
            )
    return list(dict.fromkeys(paths))


def _look_at_core(path: str, program: str | None, options: Options) -> Process:
    core = cores.load(path)
    if core is None:
        raise Error("it changed while it was read; wait until it is written whole")
    if program and not os.path.isfile(program):
        raise Error(f"there is no program {program}; check the path given with --program")
    program = program or core.program
    if not program or not os.path.isfile(program):
        missing = f"the program that made it, {program or 'unnamed'}, is not here; name it with --program"
        raise Error(core.truncation or missing)
    if not why_no_direct_reader():
        from ..targets import native  # These take libdw, which is optional.
        from ..targets.core import CoreTarget

        # Without the list of mapped files, gdb can still find the libraries from the dynamic loader's.
        if native.can_read(core.file) and core.program:
            process = look(CoreTarget(core, os.path.abspath(program)), options)
            return python_frames.add(codec.replace(process, core=path), program)
    return python_frames.add(codec.replace(through_gdb.look_at_core(path, program, options), core=path), program)


def _load(path: str, program: str | None, options: Options) -> Snapshot:
    kind = _kind(path)
    if kind == "json":
        snapshot = codec.load(path)  # The cores that it was made from may be gone, or be others by now.
        return codec.replace(snapshot, processes=tuple(codec.replace(p, core=None) for p in snapshot.processes))
    if kind == "recording":
        return Snapshot(processes=(look(recording.load(path), options),))
    if kind is None:
        raise BadFile(f"{path} is not a core, a recording or saved JSON; {ADVICE}")
    try:
        return Snapshot(processes=(_look_at_core(path, program, options),))
    except Error as error:
        raise BadFile(f"{path}: {error}") from None


def load(paths: Sequence[str], program: str | None, options: Options, progress: Callable[[], None]) -> Snapshot:
    """A file that cannot be read is named among the problems, and the rest still are read."""
    processes: list[Process] = []
    problems: list[str] = []
    processes += dumps.load([path for path in paths if path.endswith(DUMP_SUFFIX)], problems)
    for path in paths:
        try:
            if not path.endswith(DUMP_SUFFIX):
                snapshot = _load(path, program, options)
                if snapshot.checked and len(paths) == 1:
                    return snapshot
                problems += snapshot.problems
                for process in snapshot.processes:
                    if process.world_rank is None and process.communicators is None:
                        problems.append(f"{path}: {process.unknown.get('communicators')}")
                    else:
                        processes.append(process)
        except BadFile as error:
            problems.append(str(error))
        progress()
    return Snapshot(processes=tuple(processes), problems=tuple(problems))


def scopes(processes: Sequence[Process], program: str | None) -> dict[int, tuple[Scope, ...]]:
    """The variables of those ranks that `load` read from cores."""
    found: dict[int, tuple[Scope, ...]] = {}
    for process in processes:
        core = cores.load(process.core) if process.core and process.threads and not why_no_direct_reader() else None
        if core is None or not core.program:
            continue
        from ..targets import native  # These take libdw, which is optional.
        from ..targets.core import CoreTarget

        with contextlib.suppress(Error, OSError):
            if native.can_read(core.file):
                thread, path = stacks.stuck_thread(process), os.path.abspath(program or core.program)
                own = CoreTarget(core, path).scopes(thread.id)
                found[process.world_rank or 0] = (*own, *python_frames.scopes(process, thread, path))
    return found
