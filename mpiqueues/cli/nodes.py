"""The arguments that name a live job, on one node or on many, and its collectors."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..base import procfs
from ..collect import discover
from ..collect.cluster.engine import Settings
from ..collect.collectors import Collectors
from ..errors import Error, NoProcess
from ..readers.options import Options
from . import options

if TYPE_CHECKING:
    from ..collect.cluster.reach import Elsewhere

NOT_SHOWN = (
    "the launcher does not show where its other ranks are; name the job with --slurm, --flux, --pbs or --lsf, "
    "or its nodes with --hosts"
)
WAYS_TO_NAME = ("slurm", "flux", "pbs", "lsf", "hosts", "hostfile")


def _fanout(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 6 and int(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of connections, such as 64")
    return int(text)


def _patience(text: str) -> float:
    if not 0 < (seconds := options.seconds(text)) <= 86400:
        raise argparse.ArgumentTypeError(f"{text} s is not a time to wait for a node; try 30")
    return seconds


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("jobs on many nodes")
    where = group.add_mutually_exclusive_group()
    where.add_argument("--slurm", metavar="JOBID[.STEP]", help="reach the job's nodes through srun")
    where.add_argument("--flux", metavar="JOBID", help="reach the job's nodes through flux exec")
    where.add_argument("--pbs", metavar="JOBID", help="ask qstat for the job's nodes, and reach them through ssh")
    where.add_argument("--lsf", metavar="JOBID", help="likewise, with bjobs")
    where.add_argument("--hosts", metavar="NODESET", help="reach these hosts through ssh")
    where.add_argument("--hostfile", metavar="FILE", help="likewise, from an Open MPI, Hydra or PBS host file")
    group.add_argument("--job", metavar="KEY", help="which job, where the nodes have several")
    add_settings(group)


def add_settings(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    add("--fanout", type=_fanout, default=64, metavar="N", help="connections opened at a time (default 64)")
    add(
        "--node-timeout",
        type=_patience,
        default=30,
        metavar="SECONDS",
        help="for a node to answer (default 30)",
    )
    add("--remote-command", metavar="PATH", help="mpiqueues on the nodes (default: the same path as here)")


def settings(arguments: argparse.Namespace) -> Settings:
    return Settings(arguments.fanout, arguments.node_timeout, arguments.remote_command)


def words(arguments: argparse.Namespace) -> list[str]:
    """The arguments that named the job's nodes, for another command."""
    values = {name: getattr(arguments, name) for name in (*WAYS_TO_NAME, "job", "remote_command")}
    return [word for name, value in values.items() if value for word in (f"--{name.replace('_', '-')}", value)]


def are_named(arguments: argparse.Namespace) -> bool:
    return any(getattr(arguments, flag) for flag in WAYS_TO_NAME)


def is_pid(target: str) -> bool:
    return target.isascii() and target.isdigit() and not os.path.isfile(target)


def live_targets(arguments: argparse.Namespace) -> list[int] | None:
    """The pids among the `targets`; None if those are files."""
    pids = [int(target) for target in arguments.targets if is_pid(target)]
    if (are_named(arguments) and arguments.targets) or 0 < len(pids) < len(arguments.targets):
        arguments.parser.error("give pids, files, or nodes (--slurm, --hosts and the like), but not a mixture")
    return pids if pids or not arguments.targets else None


def _named(arguments: argparse.Namespace) -> Elsewhere:
    from ..collect.cluster import batch, hosts, reach  # Slow to import, and a job on one node needs none of them.

    if arguments.slurm:
        return reach.through_slurm(arguments.slurm, arguments.job)
    if arguments.flux:
        return reach.through_flux(arguments.flux, arguments.job)
    if arguments.pbs or arguments.lsf:
        allocation = batch.of_pbs(arguments.pbs) if arguments.pbs else batch.of_lsf(arguments.lsf)
        return reach.through_allocation(allocation, arguments.job)
    if arguments.hostfile:
        return reach.through_ssh(hosts.from_file(arguments.hostfile), arguments.job)
    from ..collect.cluster import nodesets  # It takes ClusterShell, which is optional.

    return reach.through_ssh(nodesets.expand(arguments.hosts), arguments.job)


def _find_job(pids: Sequence[int], key: str | None) -> tuple[discover.LocalJob | None, int]:
    """The job's part on this machine, if it has one, and its launcher."""
    table = discover.Table()
    jobs = {job.key: job for pid in pids for job in discover.under(table, pid)}
    if found := list(jobs.values()) if pids else discover.Wanted(key).among(table):
        job = discover.only(found)
        return job, job.launcher
    if pids and (launcher := discover.launcher_under(table, pids[0])):
        if not procfs.is_ours_to_read(launcher):
            raise NoProcess(procfs.why_forbidden(launcher))
        if any(launcher in table.lineage(pid) for pid in table.stuck):
            raise NoProcess(f"no rank could be read: {''.join(table.problems())}")
        return None, launcher
    if pids:
        raise discover.why_none(table, pids[0])
    none = f"you have no {f'job {key}' if key else 'MPI job'} on this machine"
    raise NoProcess("; ".join([none, *table.problems(), "run this where the ranks are, or use --slurm or --hosts"]))


def collectors(arguments: argparse.Namespace, pids: Sequence[int], rank: int | None = None) -> Collectors:
    """For the job that the pids or the arguments name. If `rank` is given and is here, no other node is asked."""
    options = Options(getattr(arguments, "source", "auto"))
    if are_named(arguments):
        return Collectors(None, _named(arguments), settings(arguments), options)
    job, launcher = _find_job(pids, arguments.job)
    elsewhere = why_not = None
    if job is None or not (job.is_whole or (rank is not None and job.only([rank]).ranks)):
        from ..collect.cluster import reach  # As in `_named`.

        try:
            elsewhere = reach.for_launcher(launcher, job)
            why_not = None if elsewhere else NOT_SHOWN
        except Error as error:
            why_not = f"the job's other nodes could not be reached: {error}"
    if job is None and why_not:
        raise NoProcess(f"process {launcher} has no ranks on this machine (yet), and {why_not}")
    return Collectors(job, elsewhere, settings(arguments), options, why_not)
