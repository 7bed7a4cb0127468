"""Look once at the ranks on this node, and print them in packed form.

`show` and `watch` run this on each node. It is not meant to be typed.
"""

from __future__ import annotations

import argparse
import os
import sys

from ..cluster import reply
from ..job import discover
from ..job.collect import Collector
from ..reading.options import SOURCES, Options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--job", metavar="KEY", help="only the job with this key")
    parser.add_argument("--step", metavar="JOBID[.STEP]", help="only this Slurm job or step")
    parser.add_argument("--source", choices=SOURCES, default="auto")
    parser.add_argument("--values", type=int, action="append", metavar="RANK", help="only this rank, with variables")
    parser.add_argument("--cores", metavar="DIR", help="save the ranks' cores instead")
    parser.add_argument("--end", action="store_true", help="kill the ranks instead")


def run(arguments: argparse.Namespace) -> int:
    if arguments.end and not arguments.job:
        arguments.parser.error("--end needs --job")
    table = discover.Table()
    jobs = [
        job
        for job in discover.own_jobs(table)
        if arguments.job in (None, job.key)
        # Ranks that mpirun starts over ssh within an allocation do not know of it. Their key tells them apart.
        and (
            not arguments.step
            or (arguments.job and not job.slurm_step)
            or f"{job.slurm_step}.".startswith(f"{arguments.step}.")
        )
    ]
    answer = reply.Reply({job.key: job.describe() for job in jobs})
    if len(jobs) == 1 and (arguments.end or arguments.cores):
        from ..job import ending

        if arguments.cores:
            ending.save_cores(jobs[0], arguments.cores)
        else:
            ending.kill(ending.descendants(table, (rank.pid for rank in jobs[0].ranks)))
    elif len(jobs) == 1 and arguments.values:
        with Collector(jobs[0].only(arguments.values), Options(arguments.source)) as collector:
            answer = answer._replace(processes=tuple(collector.with_scopes()))
    elif len(jobs) == 1:
        answer = answer._replace(processes=tuple(Collector(jobs[0], Options(arguments.source)).once()))
    sys.stdout.buffer.writelines(reply.lines(os.environ.get("SLURMD_NODENAME") or os.uname().nodename, answer))
    return 0
