"""Look at every rank of a job, and say why it is hung.

TARGET is the pid of the launcher or of any rank; or core files, recordings, saved JSON, or a
folder of them. With none, it is your only MPI job on this machine.

exit status: 0 running or waiting, 1 could not look, 2 usage, 3 deadlock, 4 unknown,
6 a saved report of `watch --check`, 7 one of a rank that failed, 130 interrupted

examples:
  mpiqueues show
  mpiqueues show 4242 --html hang.html
  mpiqueues show core.*
  mpiqueues show --slurm 81234
  mpiqueues show --hosts 'node[01-64]'
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import itertools
import sys
from typing import Optional

from .. import codec
from ..base import files
from ..collect.collectors import Collectors
from ..collect.sampler import Sampler
from ..diagnosis import ScopeReader, report_on, require_ranks, with_reasons, without_values
from ..errors import Error
from ..explain.analysis import Analysis
from ..model import Snapshot
from ..readers.options import SOURCES, Options
from ..report.views import report
from . import nodes, options, terminal

Looked = tuple[Snapshot, Optional[Analysis], Optional[ScopeReader]]

STATUS = {"running": 0, "waiting": 0, "deadlock": 3, "unknown": 4, "failed": 7}
INTERRUPTED = "the look was interrupted, and this is what had arrived"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("targets", nargs="*", metavar="TARGET")
    add("--json", action="store_true", help="print JSON, which `show` can read again")
    add("--html", metavar="FILE", help="also write a self-contained page")
    add("--dot", metavar="FILE", help="also write the wait-for graph for Graphviz")
    add("--all", action="store_true", help="list every wait, finding, variable, frame and queue, and the last calls")
    add(
        "--interval",
        type=options.seconds,
        metavar="SECONDS",
        help="between the two looks (default 0.5, or less if that proves every rank stuck)",
    )
    options.add_no_values(parser)
    add("--source", choices=SOURCES, default="auto", help="where queues come from (default auto)")
    add("--program", metavar="FILE", help="the program of the cores, if it has moved")
    nodes.add_arguments(parser)


def look_live(collectors: Collectors, interval: float | None) -> Looked:
    sampler = Sampler(collectors.look, collectors.first_look)
    try:
        with terminal.Progress("looking", 2 * collectors.steps, interval or 0) as collectors.progress:
            snapshot, analysis = sampler.settle(interval)
    except KeyboardInterrupt:
        collectors.progress = lambda: None
        if not collectors.node_count:  # Looking again costs next to nothing.
            raise
        snapshot = sampler.series.latest if sampler.series.latest.processes else collectors.arrived()
        if not snapshot.processes:
            raise
        return codec.replace(snapshot, problems=(INTERRUPTED, *snapshot.problems)), None, None
    collectors.progress = lambda: None
    return snapshot, analysis, collectors.scopes


def _spare(inputs: list[str], arguments: argparse.Namespace) -> None:
    try:
        files.spare(inputs, (arguments.html, arguments.dot))
    except Error as error:
        arguments.parser.error(str(error))


def _look(arguments: argparse.Namespace, until_reported: contextlib.ExitStack) -> Looked:
    targets: list[str] = arguments.targets
    pids = nodes.live_targets(arguments)
    if pids is not None:
        _spare([arguments.hostfile], arguments)
        return look_live(until_reported.enter_context(nodes.collectors(arguments, pids)), arguments.interval)
    from ..collect import saved  # Slow to import, and a live job does without it.

    paths = saved.expand(targets)
    _spare(paths, arguments)
    with terminal.Progress("reading", len(paths)) as progress:
        snapshot = saved.load(paths, arguments.program, Options(arguments.source), progress)
    return snapshot, None, functools.partial(saved.scopes, program=arguments.program)


def _reach(arguments: argparse.Namespace) -> report.Reach:
    """What `mpiqueues gdb` must be given to find the same job."""
    if not all(map(nodes.is_pid, arguments.targets)):
        return report.Reach(program=arguments.program)
    return report.Reach(job=(*arguments.targets[:1], *nodes.words(arguments)))


def _show(arguments: argparse.Namespace) -> int:
    with contextlib.ExitStack() as until_reported:  # What has looked at the ranks also reads their variables.
        looked, analysis, read_scopes = _look(arguments, until_reported)
        if arguments.no_values and not looked.checked:
            looked, analysis = without_values(looked), None
        snapshot = looked
        if not looked.checked:
            snapshot = report_on(require_ranks(looked), analysis)
            snapshot = with_reasons(snapshot, None if arguments.no_values else read_scopes, looked.diagnosis)
    if arguments.json:
        terminal.write_pieces(sys.stdout, itertools.chain(codec.pieces(snapshot), "\n"))
    else:
        style = terminal.style_for(sys.stdout)
        terminal.write(sys.stdout, report.render(snapshot, style, arguments.all, _reach(arguments)))
    options.save(snapshot, html=arguments.html, dot=arguments.dot)
    if INTERRUPTED in looked.problems and all(map(nodes.is_pid, arguments.targets)):  # Not a saved report of one.
        return 130
    if snapshot.checked:
        return options.FOUND_ERRORS
    return STATUS[snapshot.diagnosis.verdict if snapshot.diagnosis else "unknown"]


def run(arguments: argparse.Namespace) -> int:
    with codec.bulk():
        return _show(arguments)
