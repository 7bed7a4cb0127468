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
import os
import sys
from typing import TYPE_CHECKING

from .. import codec, files
from ..diagnosis import report_on, require_ranks
from ..errors import Error, NoProcess
from ..job import discover
from ..job.collect import Collector
from ..model import Snapshot
from ..reading.options import SOURCES, Options
from ..views import report
from . import nodes, options, terminal

if TYPE_CHECKING:
    from ..cluster.gather import Gatherer

STATUS = {"running": 0, "waiting": 0, "deadlock": 3, "unknown": 4}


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
    add("--source", choices=SOURCES, default="auto", help="where queues come from (default auto)")
    add("--program", metavar="FILE", help="the program of the cores, if it has moved")
    group = parser.add_argument_group("jobs on many nodes")
    nodes.add_choices(group)
    nodes.add_settings(group)


def _find(pids: list[int]) -> tuple[discover.Job | None, int]:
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


def _gather(gatherer: Gatherer, interval: float) -> Snapshot:
    with terminal.Progress("nodes", 2 * len(gatherer.engine.nodes), interval) as progress:
        gatherer.progress = progress
        return gatherer.twice(interval)


def _look_live(pids: list[int], arguments: argparse.Namespace) -> Snapshot:
    job, launcher = _find(pids)
    problems = []
    if job is None or not job.is_whole:
        from ..cluster import gather

        try:
            if gatherer := gather.for_launcher(launcher, job, nodes.settings(arguments)):
                return _gather(gatherer, arguments.interval)
            problems.append(
                "the launcher does not show where its other ranks are; name the nodes with --hosts or --slurm"
            )
        except Error as error:
            problems.append(f"the job's other nodes could not be reached: {error}")
    if job is None:
        raise NoProcess(f"process {launcher} has no ranks on this machine (yet), and {problems[0]}")
    with terminal.Progress("looking", 2 * len(job.ranks), arguments.interval) as progress:
        processes = Collector(job, Options(arguments.source), progress).twice(arguments.interval)
    return Snapshot(processes=tuple(processes), problems=tuple(problems))


def _spare(inputs: list[str], arguments: argparse.Namespace) -> None:
    try:
        files.spare(inputs, (arguments.html, arguments.dot))
    except Error as error:
        arguments.parser.error(str(error))


def _look(arguments: argparse.Namespace) -> Snapshot:
    targets: list[str] = arguments.targets
    pids = [int(target) for target in targets if target.isascii() and target.isdigit() and not os.path.isfile(target)]
    named_nodes = arguments.slurm or arguments.hosts or arguments.hostfile
    if (named_nodes and targets) or 0 < len(pids) < len(targets):
        arguments.parser.error("give pids, files, or nodes (--slurm, --hosts, --hostfile), but not a mixture")
    if pids or not targets:
        _spare([arguments.hostfile], arguments)
        return _gather(nodes.named(arguments), arguments.interval) if named_nodes else _look_live(pids, arguments)
    from ..job import saved

    paths = saved.expand(targets)
    _spare(paths, arguments)
    with terminal.Progress("reading", len(paths)) as progress:
        return saved.load(paths, arguments.program, Options(arguments.source), progress)


def run(arguments: argparse.Namespace) -> int:
    snapshot = report_on(require_ranks(_look(arguments)))
    if arguments.json:
        terminal.write(sys.stdout, [codec.dumps(snapshot)])
    else:
        terminal.write(sys.stdout, report.render(snapshot, terminal.style_for(sys.stdout), arguments.all))
    options.save(snapshot, html=arguments.html, dot=arguments.dot)
    return STATUS[snapshot.diagnosis.verdict if snapshot.diagnosis else "unknown"]
