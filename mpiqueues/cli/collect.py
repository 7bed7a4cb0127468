"""Look once at the ranks on this node, and print them in packed form.

`show`, `top` and `watch` run this on each node. It is not meant to be typed.
"""

from __future__ import annotations

import argparse
import os
import sys

from ..base import launchers
from ..collect import discover
from ..collect.cluster import packing, reply
from ..collect.collector import Collector
from ..collect.team import team_for
from ..readers.options import SOURCES, Options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--job", metavar="KEY", help="only the job with this key")
    parser.add_argument("--step", metavar="JOBID[.STEP]", help="only this Slurm job or step")
    parser.add_argument("--flux", action="store_true", help="only what the Flux shell above this process has started")
    parser.add_argument("--having", metavar="NAME=VALUE", help="only a job whose ranks have this variable")
    parser.add_argument(
        "--batch", action="append", default=[], metavar="NAME=VALUE", help="no job whose ranks have another value"
    )
    parser.add_argument("--source", choices=SOURCES, default="auto")
    parser.add_argument("--fingerprints", action="store_true", help="only what a later look is compared with")
    parser.add_argument("--values", type=int, action="append", metavar="RANK", help="only this rank, with variables")
    parser.add_argument("--cores", metavar="DIR", help="save the ranks' cores instead")
    parser.add_argument("--end", action="store_true", help="kill the ranks instead")
    parser.add_argument(
        "--sample", nargs=3, type=float, metavar=("BATCH", "DURATION", "RATE"), help="stay and sample them, for `top`"
    )


def _is_under_our_shell(table: discover.Table, pid: int) -> bool:
    """A batch job's shell starts a broker, which starts the shells of the jobs inside it."""
    shells = (above for above in table.lineage(os.getpid()) if table.stats[above].name == "flux-shell")
    return next(shells, 0) in table.lineage(pid)


def _is_wanted(table: discover.Table, job: discover.Job, arguments: argparse.Namespace) -> bool:
    if arguments.job and not launchers.key_matches(arguments.job, job.key):
        return False
    if arguments.flux and not _is_under_our_shell(table, job.ranks[0].pid):
        return False
    environment = table.environment(job.ranks[0].pid)
    if arguments.having and arguments.having not in map("=".join, environment.items()):
        return False
    # Ranks that mpirun starts over ssh within an allocation do not know of it.
    for name, _, value in (setting.partition("=") for setting in arguments.batch):
        if environment.get(name, value) != value:
            return False
    if arguments.step and not (arguments.job and not job.slurm_step):
        return f"{job.slurm_step}.".startswith(f"{arguments.step}.")
    return True


def run(arguments: argparse.Namespace) -> int:
    if arguments.end and not arguments.job:
        arguments.parser.error("--end needs --job")
    table = discover.Table()
    jobs = [job for job in discover.own_jobs(table) if _is_wanted(table, job, arguments)]
    node = os.environ.get("SLURMD_NODENAME") or os.uname().nodename
    if arguments.sample:
        from ..collect.profile import remote

        remote.serve(node, jobs, Options(arguments.source), arguments.sample)
        return 0
    processes = []
    if len(jobs) == 1 and (arguments.end or arguments.cores):
        from ..collect import ending

        if arguments.cores:
            ending.save_cores(jobs[0], arguments.cores)
        else:
            ending.kill(ending.descendants(table, (rank.pid for rank in jobs[0].ranks)))
    elif len(jobs) == 1 and arguments.values:
        with Collector(jobs[0].only(arguments.values), Options(arguments.source)) as collector:
            processes = collector.with_scopes()
    elif len(jobs) == 1:
        with team_for(jobs[0], Options(arguments.source)) as team:
            processes = team.once()
    entries = [packing.entry(process, arguments.fingerprints) for process in processes]
    answer = reply.pack({job.key: job.describe() for job in jobs}, entries)
    sys.stdout.buffer.writelines(reply.lines(node, answer))
    return 0
