"""`info mpi-diagnosis`."""

from __future__ import annotations

import argparse
import os
import time
from collections.abc import Sequence

import gdb

from .. import codec
from ..base import files
from ..base.paths import PACKAGE
from ..errors import Error
from ..model import Diagnosis, Process, Snapshot
from ..readers.options import SOURCES
from . import api, command, settings

SHOW_SECONDS = 600


def _with_run_times(process: Process) -> Process:
    from ..base import procfs  # gdb waits for each import at its start.
    from ..targets import activity

    if process.pid is None or process.host != os.uname().nodename:
        return process
    threads = tuple(codec.replace(t, run_time=procfs.run_time(process.pid, t.id)) for t in process.threads)
    return codec.replace(process, threads=threads, signals=activity.signals(process.pid))


def _told_by_show(report: Snapshot, paths: Sequence[str]) -> Diagnosis | None:
    """gdb's Python has no parsers of source, so the command finds the branch. From cores it also reads the values."""
    import shutil
    import subprocess

    beside_package = os.path.join(PACKAGE, "..", "..", "..", "..", "bin")
    program = shutil.which("mpiqueues", path=beside_package) or shutil.which("mpiqueues")
    if program is None or not report.diagnosis or not report.diagnosis.findings:
        return None
    try:
        words, given = (
            [program, "show", "--json", "--", *(paths or ["/dev/stdin"])],
            "" if paths else codec.dumps(report),
        )
        shown = subprocess.run(words, input=given.encode(), capture_output=True, timeout=SHOW_SECONDS).stdout
        return codec.loads(shown.decode(), program).diagnosis
    except (Error, OSError, subprocess.SubprocessError):
        return None


@command.helpful
class InfoMpiDiagnosis(command.Command):
    """Say why an MPI job is hung, from all inferiors or from files.
    Usage: info mpi-diagnosis [--json] [--all] [--output FILE] [FILE]...

    With no FILE, each inferior is a rank.  A proof takes two looks with all ranks
    running in between: use this command, then `set schedule-multiple on`,
    `continue` and Ctrl-C, then this command again.

    A FILE is saved JSON, a recording or a core, as for `mpiqueues show`."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._latest: list[Process] = []
        self._earlier: list[Process] = []
        self._resumed: float | None = None
        self._ran_for = 0.0
        gdb.events.cont.connect(self._on_resume)
        gdb.events.stop.connect(self._on_stop)

    def add_arguments(self, parser: command.Parser) -> None:
        parser.add_argument("--source", choices=SOURCES, default="auto")
        parser.add_argument("--json", action="store_true")
        parser.add_argument("--all", action="store_true")
        parser.add_path("--output")
        parser.add_path("files", nargs="*")

    def _on_resume(self, event: object) -> None:
        if self._latest:
            self._earlier, self._latest, self._ran_for = self._latest, [], 0.0
        self._resumed = self._resumed or time.monotonic()

    def _on_stop(self, event: object) -> None:
        self._ran_for += time.monotonic() - (self._resumed or time.monotonic())
        self._resumed = None

    def _look(self, source: str) -> Snapshot:
        from ..proof.series import Series

        self._latest = [_with_run_times(process) for process in api.processes(source, all_inferiors=True)]
        series = Series()  # On a clock that runs only while the ranks do.
        series.add(Snapshot(processes=tuple(self._earlier)), 0, 0)
        return series.add(Snapshot(processes=tuple(self._latest)), self._ran_for, self._ran_for)

    def run(self, arguments: argparse.Namespace) -> None:
        from ..collect import saved
        from ..diagnosis import report_on, require_ranks, with_reasons
        from ..report.views import report

        if arguments.files:
            paths = saved.expand(arguments.files)
            files.spare(paths, [arguments.output])
            snapshot = saved.load(paths, None, settings.options(arguments.source), lambda: None)
        else:
            snapshot = self._look(arguments.source)
        earlier, snapshot = snapshot.diagnosis, report_on(require_ranks(snapshot))
        snapshot = with_reasons(snapshot, None, earlier or _told_by_show(snapshot, arguments.files))
        style = command.current_style(arguments.output)
        lines = [codec.dumps(snapshot)] if arguments.json else report.render(snapshot, style, arguments.all)
        command.emit(lines, arguments.output)


def register() -> None:
    InfoMpiDiagnosis("info mpi-diagnosis")
