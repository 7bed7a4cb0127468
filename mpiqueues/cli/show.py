"""Look at every rank of a job, and say why it is hung.

TARGET is the pid of the launcher or of any rank; or core files, recordings, saved JSON, or a
folder of them. With none, it is your only MPI job on this machine.

exit status: 0 running or waiting, 1 could not look, 2 usage, 3 deadlock, 4 unknown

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
import itertools
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from .. import codec
from ..base import files, procfs
from ..collect import discover
from ..collect.collector import with_python
from ..collect.sampler import Sampler
from ..collect.team import team_for
from ..diagnosis import report_on, require_ranks, without_values
from ..errors import Error, NoProcess
from ..model import Snapshot
from ..readers.options import SOURCES, Options
from ..report.views import report
from . import nodes, options, terminal

if TYPE_CHECKING:
    from ..collect.cluster.gather import Gatherer
    from ..explain.analysis import Analysis

    Looked = tuple[Snapshot, Analysis | None, options.ScopeReader]

T = TypeVar("T")

STATUS = {"running": 0, "waiting": 0, "deadlock": 3, "unknown": 4}
INTERRUPTED = "the look was interrupted, and this is what had arrived"
FURTHER_REMOTE_ROUNDS = 2  # Each takes a connection to every node, or a step of the Slurm job.


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("targets", nargs="*", metavar="TARGET")
    add("--json", action="store_true", help="print JSON, which `show` can read again")
    add("--html", metavar="FILE", help="also write a self-contained page")
    add("--dot", metavar="FILE", help="also write the wait-for graph for Graphviz")
    add("--all", action="store_true", help="list every wait, stack and rank's queues")
    add(
        "--interval",
        type=options.seconds,
        default=0.5,
        metavar="SECONDS",
        help="between the two looks (default 0.5)",
    )
    options.add_no_values(parser)
    add("--source", choices=SOURCES, default="auto", help="where queues come from (default auto)")
    add("--program", metavar="FILE", help="the program of the cores, if it has moved")
    group = parser.add_argument_group("jobs on many nodes")
    nodes.add_choices(group)
    nodes.add_settings(group)


def is_pid(target: str) -> bool:
    return target.isascii() and target.isdigit() and not os.path.isfile(target)


def find_job(pids: list[int]) -> tuple[discover.Job | None, int]:
    """The job's part on this machine, if it has one, and its launcher."""
    table = discover.Table()
    jobs = {job.key: job for pid in pids for job in discover.under(table, pid)} if pids else {}
    found = list(jobs.values()) if pids else discover.own_jobs(table)
    if found:
        job = discover.only(found)
        return job, job.launcher
    if not pids:
        raise NoProcess("you have no MPI job on this machine; run this where the ranks are, or use --slurm or --hosts")
    launcher = discover.launcher_under(table, pids[0])
    if launcher is None:
        raise discover.why_none(table, pids[0])
    return None, launcher


def gathered(gatherer: Gatherer, interval: float) -> Looked:
    sampler = Sampler(gatherer.look, gatherer.first_look)
    try:
        with terminal.Progress("nodes", 2 * len(gatherer.engine.nodes), interval) as progress:
            gatherer.progress = progress
            snapshot, analysis = sampler.settle(interval, FURTHER_REMOTE_ROUNDS)
    except KeyboardInterrupt:
        snapshot = sampler.series.latest if sampler.series.latest.processes else gatherer.arrived()
        if not snapshot.processes:
            raise
        return codec.replace(snapshot, problems=(INTERRUPTED, *snapshot.problems)), None, lambda processes: {}
    gatherer.progress = lambda: None
    return snapshot, analysis, gatherer.scopes


def look_at_job(
    pids: list[int],
    arguments: argparse.Namespace,
    on_nodes: Callable[[Gatherer], T],
    here: Callable[[discover.Job, list[str]], T],
) -> T:
    """Find a live job. If it has other nodes that cannot be reached, `here` gets its ranks here, and the reason."""
    job, launcher = find_job(pids)
    problems: list[str] = []
    if job is None and not procfs.is_ours_to_read(launcher):
        raise NoProcess(procfs.why_forbidden(launcher))
    if job is None or not job.is_whole:
        from ..collect.cluster import gather

        try:
            if gatherer := gather.for_launcher(launcher, job, nodes.settings(arguments)):
                return on_nodes(gatherer)
            problems.append(
                "the launcher does not show where its other ranks are; name the job with --slurm, --flux, --pbs "
                "or --lsf, or its nodes with --hosts"
            )
        except Error as error:
            problems.append(f"the job's other nodes could not be reached: {error}")
    if job is None:
        raise NoProcess(f"process {launcher} has no ranks on this machine (yet), and {problems[0]}")
    return here(job, problems)


def _look_here(job: discover.Job, problems: list[str], arguments: argparse.Namespace) -> Looked:
    progress = terminal.Progress("looking", 2 * len(job.ranks), arguments.interval)
    team = arguments.until_reported.enter_context(team_for(job, Options(arguments.source), progress))
    with progress:
        native, analysis = Sampler(team.look).settle(arguments.interval)
    snapshot = with_python(native)
    if job.is_whole_by(snapshot.processes):
        problems = []
    return codec.replace(snapshot, problems=tuple(problems)), analysis if snapshot is native else None, team.scopes


def _look_live(pids: list[int], arguments: argparse.Namespace) -> Looked:
    return look_at_job(
        pids,
        arguments,
        lambda gatherer: gathered(gatherer, arguments.interval),
        lambda job, problems: _look_here(job, problems, arguments),
    )


def _spare(inputs: list[str], arguments: argparse.Namespace) -> None:
    try:
        files.spare(inputs, (arguments.html, arguments.dot))
    except Error as error:
        arguments.parser.error(str(error))


def _look(arguments: argparse.Namespace) -> Looked:
    targets: list[str] = arguments.targets
    pids = [int(target) for target in targets if is_pid(target)]
    named_nodes = nodes.are_named(arguments)
    if (named_nodes and targets) or 0 < len(pids) < len(targets):
        arguments.parser.error("give pids, files, or nodes (--slurm, --hosts and the like), but not a mixture")
    if pids or not targets:
        _spare([arguments.hostfile], arguments)
        return gathered(nodes.named(arguments), arguments.interval) if named_nodes else _look_live(pids, arguments)
    from ..collect import saved

    paths = saved.expand(targets)
    _spare(paths, arguments)
    with terminal.Progress("reading", len(paths)) as progress:
        snapshot = saved.load(paths, arguments.program, Options(arguments.source), progress)
    if arguments.no_values:
        snapshot = without_values(snapshot)
    return snapshot, None, lambda processes: saved.scopes(processes, arguments.program)


def _reach(arguments: argparse.Namespace) -> report.Reach:
    """What `mpiqueues gdb` must be given to find the same job."""
    if not all(map(is_pid, arguments.targets)):
        return report.Reach(program=arguments.program)
    return report.Reach(job=(*arguments.targets[:1], *nodes.words(arguments)))


def _show(arguments: argparse.Namespace) -> int:
    with contextlib.ExitStack() as arguments.until_reported:  # What has looked at the ranks also reads their variables.
        looked, analysis, read_scopes = _look(arguments)
        snapshot = looked if looked.checked else report_on(require_ranks(looked), analysis)
        if not arguments.no_values:
            snapshot = options.with_variables(snapshot, read_scopes)
    if arguments.json:
        terminal.write_pieces(sys.stdout, itertools.chain(codec.pieces(snapshot), "\n"))
    else:
        style = terminal.style_for(sys.stdout)
        terminal.write(sys.stdout, report.render(snapshot, style, arguments.all, _reach(arguments)))
    options.save(snapshot, html=arguments.html, dot=arguments.dot)
    if INTERRUPTED in looked.problems and all(map(is_pid, arguments.targets)):  # Not a saved report of one.
        return 130
    if snapshot.checked:
        return options.FOUND_ERRORS
    return STATUS[snapshot.diagnosis.verdict if snapshot.diagnosis else "unknown"]


def run(arguments: argparse.Namespace) -> int:
    with codec.bulk():
        return _show(arguments)
