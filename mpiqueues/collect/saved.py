"""A job from files: cores, recordings, the tracker's dumps, and saved JSON."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Sequence

from .. import codec
from ..base import files
from ..errors import BadFile, Error
from ..model import Process, Scope, Snapshot
from ..readers.options import Options
from ..targets import cores, notices, python_frames, recording
from ..targets.variables import Question
from . import dumps, through_gdb
from .collector import why_no_direct_reader
from .look import look

with contextlib.suppress(ImportError):  # These take libdw, which is optional: see `why_no_direct_reader`.
    from ..targets import native
    from ..targets.core import CoreTarget
    from . import lines, values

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
    # Without the list of mapped files, gdb can still find the libraries from the dynamic loader's.
    if not why_no_direct_reader() and native.can_read(core.file) and core.program:
        target = CoreTarget(core, os.path.abspath(program))
        process = notices.without_holding(values.with_abnormal_flow(target, look(target, options)))
    else:
        process = through_gdb.look_at_core(path, program, options)
    return python_frames.add(codec.replace(process, core=path), program)


def _load(path: str, program: str | None, options: Options) -> Snapshot:
    kind = _kind(path)
    if kind == "json":
        snapshot = codec.load(path)  # The cores that it was made from may be gone, or be others by now.
        processes = [codec.replace(process, core=None) for process in snapshot.processes]
        if not why_no_direct_reader():
            processes = list(map(lines.add, processes))
        return codec.replace(snapshot, processes=tuple(processes))
    if kind == "recording":
        return Snapshot(processes=(look(recording.load(path), options),))
    if kind is None:
        raise BadFile(f"{path} is not a core, a recording or saved JSON; {ADVICE}")
    try:
        return Snapshot(processes=(_look_at_core(path, program, options),))
    except Error as error:
        raise BadFile(f"{path}: {error}") from None


def load(paths: Sequence[str], program: str | None, options: Options, progress: Callable[[], None]) -> Snapshot:
    """A file that cannot be read is named among the problems, and the rest still are read.

    One report alone keeps its diagnosis, which holds what only the live job and its source could give.
    """
    processes: list[Process] = []
    problems: list[str] = []
    diagnosis = occasion = None
    processes += dumps.load([path for path in paths if path.endswith(DUMP_SUFFIX)], problems)
    for path in paths:
        try:
            if not path.endswith(DUMP_SUFFIX):
                snapshot = _load(path, program, options)
                if snapshot.checked and len(paths) == 1:
                    return snapshot
                problems += snapshot.problems
                diagnosis = snapshot.diagnosis if len(paths) == 1 else None
                occasion = snapshot.occasion
                for process in snapshot.processes:
                    if process.world_rank is None and process.communicators is None:
                        problems.append(f"{path}: {process.unknown.get('communicators')}")
                    else:
                        processes.append(process)
        except BadFile as error:
            problems.append(str(error))
        progress()
    return Snapshot(processes=tuple(processes), diagnosis=diagnosis, problems=tuple(problems), occasion=occasion)


def _open_again(process: Process, program: str | None) -> CoreTarget:
    """The core that `load` read a rank from. Raises `Error`."""
    if reason := why_no_direct_reader():
        raise Error(f"values cannot be read, because {reason}")
    core = cores.load(process.core) if process.core else None
    if core is None or not core.program:
        raise Error("only a live job or its cores hold values")
    if not native.can_read(core.file):
        raise Error("values cannot be read from the core of another processor")
    return CoreTarget(core, os.path.abspath(program or core.program))


def scopes(
    processes: Sequence[Process], questions: Sequence[Question], program: str | None
) -> dict[int, tuple[Scope, ...]]:
    """The variables of those ranks that `load` read from cores."""
    found: dict[int, tuple[Scope, ...]] = {}
    for process in processes:
        with contextlib.suppress(Error, OSError):
            target = _open_again(process, program)
            found[process.world_rank or 0] = values.scopes(target, process, questions)
    return found


def with_value(process: Process, expression: str, program: str | None) -> Process:
    """As `Collector.value`."""
    try:
        target = _open_again(process, program)
    except (Error, OSError) as error:
        return Process(process.world_rank, world_size=process.world_size, unknown={"value": str(error)})
    return values.with_value(target, process, expression)
