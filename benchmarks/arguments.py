"""The share of blocked calls' arguments that is recovered, and what that adds to a look at one rank."""

import statistics
import sys
import time
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from mpiqueues.readers import arguments

import jobs
from argument_cases import STACKS_ONLY, as_closed, cases, trusted

BUILDS = [
    (jobs.MPICH, "arguments.c", "-O0"),
    (jobs.MPICH, "arguments.c", "-O2"),
    (jobs.MPICH, "arguments.F90", "-O2", "-DF08"),
    (jobs.UCX, "arguments.cc", "-O2"),
    (jobs.OPENMPI, "arguments.F90", "-O2", "-DF08"),
]


def share(mpi, source, *flags):
    total = by_caller = by_both = wrong = 0
    for case in cases(mpi, source, *flags):
        look = jobs.direct_reader(case.pid, STACKS_ONLY)
        with as_closed():
            first = trusted(look().call)
        second = trusted(look().call)
        total, by_caller, by_both = total + len(case.truth), by_caller + len(first), by_both + len(second)
        wrong += sum(case.truth.get(field) != value for found in (first, second) for field, value in found.items())
    print(f"{mpi} {source} {flags}: of {total}, {by_caller} from the caller, {by_both} in all, {wrong} wrong")


def cpu_of(look):
    started = time.process_time()
    look()
    return time.process_time() - started


def cost(mpi, script):
    with jobs.scripted(mpi, 2, f"* ready; 1 compute; 0 {script}") as job:
        look = jobs.direct_reader(job.settle().pids[0])
        skipped = mock.patch.object(arguments, "add_to", lambda process, target: process)
        with skipped:
            look()
        first, without, with_them = cpu_of(look), [], []
        for _ in range(30):
            with_them.append(cpu_of(look))
            with skipped:
                without.append(cpu_of(look))
    before, after = statistics.median(without), statistics.median(with_them)
    print(f"{mpi} {script}: {before * 1e3:.2f} ms a look, {after * 1e3:.2f} with arguments, {first * 1e3:.0f} at first")


if __name__ == "__main__":
    for mpi, script in ((jobs.OPENMPI, "allreduce 0"), (jobs.UCX, "probe 0 1 3"), (jobs.MPICH, "recv 0 1 3 4")):
        cost(mpi, script)
    for build in BUILDS:
        share(*build)
