"""The arguments for jobs on many nodes."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from . import options

if TYPE_CHECKING:
    from ..collect.cluster.gather import Gatherer, Settings

WAYS_TO_NAME = ("slurm", "flux", "pbs", "lsf", "hosts", "hostfile")


def _fanout(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 6 and int(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of connections, such as 64")
    return int(text)


def _patience(text: str) -> float:
    if not 0 < (seconds := options.seconds(text)) <= 86400:
        raise argparse.ArgumentTypeError(f"{text} s is not a time to wait for a node; try 30")
    return seconds


def add_choices(group: argparse._ArgumentGroup) -> None:
    where = group.add_mutually_exclusive_group()
    where.add_argument("--slurm", metavar="JOBID[.STEP]", help="reach the job's nodes through srun")
    where.add_argument("--flux", metavar="JOBID", help="reach the job's nodes through flux exec")
    where.add_argument("--pbs", metavar="JOBID", help="ask qstat for the job's nodes, and reach them through ssh")
    where.add_argument("--lsf", metavar="JOBID", help="likewise, with bjobs")
    where.add_argument("--hosts", metavar="NODESET", help="reach these hosts through ssh")
    where.add_argument("--hostfile", metavar="FILE", help="likewise, from an Open MPI, Hydra or PBS host file")
    group.add_argument("--job", metavar="KEY", help="which job, where the nodes have several")


def add_settings(group: argparse._ArgumentGroup, has_fanout: bool = True) -> None:
    add = group.add_argument
    if has_fanout:
        add("--fanout", type=_fanout, default=64, metavar="N", help="connections at a time (default 64)")
    add(
        "--node-timeout",
        type=_patience,
        default=30,
        metavar="SECONDS",
        help="for a node to answer (default 30)",
    )
    add("--remote-command", metavar="PATH", help="mpiqueues on the nodes (default: the same path as here)")


def settings(arguments: argparse.Namespace) -> Settings:
    # The cluster code is slow to import, and one node needs none of it.
    from ..collect.cluster.gather import Settings

    return Settings(
        arguments.fanout,
        arguments.node_timeout,
        arguments.remote_command,
        getattr(arguments, "source", "auto"),
    )


def words(arguments: argparse.Namespace) -> list[str]:
    """The arguments that named the job's nodes, for another command."""
    values = {name: getattr(arguments, name) for name in (*WAYS_TO_NAME, "job", "remote_command")}
    return [word for name, value in values.items() if value for word in (f"--{name.replace('_', '-')}", value)]


def are_named(arguments: argparse.Namespace) -> bool:
    return any(getattr(arguments, flag) for flag in WAYS_TO_NAME)


def named(arguments: argparse.Namespace) -> Gatherer:
    from ..collect.cluster import batch, gather, hosts

    if arguments.slurm:
        return gather.through_slurm(arguments.slurm, settings(arguments), arguments.job)
    if arguments.flux:
        return gather.through_flux(arguments.flux, settings(arguments), arguments.job)
    if arguments.pbs or arguments.lsf:
        allocation = batch.of_pbs(arguments.pbs) if arguments.pbs else batch.of_lsf(arguments.lsf)
        return gather.through_allocation(allocation, settings(arguments), arguments.job)
    if arguments.hostfile:
        return gather.through_ssh(hosts.from_file(arguments.hostfile), settings(arguments), arguments.job)
    from ..collect.cluster import ssh

    return gather.through_ssh(ssh.expand(arguments.hosts), settings(arguments), arguments.job)
