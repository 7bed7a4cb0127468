"""What `mpiqueues top` costs a job that fills every CPU, at its default rate.

usage: top.py [ROUNDS]

The job counts its steps. Seconds with and without sampling take turns, and the loss is the mean over those pairs,
with its standard error. The figure needs an idle machine. The opening of a run, which has a fixed cost, is given apart.
"""

from __future__ import annotations

import functools
import os
import statistics
import struct
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from mpiqueues.cli.show import find_job
from mpiqueues.collect.profile.node import Node
from mpiqueues.readers.options import Options

from measure import jobs, verdict

CPUS = os.sched_getaffinity(0)
# The microseconds for which rank 0 and the others compute in a step.
JOBS = {
    "balanced, steps of 50 us": (50, 50),
    "imbalanced, steps of 200 us": (200, 50),
    "imbalanced, steps of 20 ms": (20_000, 5_000),
}
BOUND = {"OMPI_MCA_hwloc_base_binding_policy": "hwthread", "OMPI_MCA_mpi_yield_when_idle": "0"}


def speed_during(action: Callable[[], object], counter: Path) -> float:
    steps_before, time_before = struct.unpack("2d", counter.read_bytes())
    action()
    steps, time_after = struct.unpack("2d", counter.read_bytes())
    return (steps - steps_before) / (time_after - time_before)


def measure(name: str, work: tuple[int, int], rounds: int, counter: Path) -> None:
    counter.write_bytes(bytes(16))
    program = jobs.build(jobs.OPENMPI, str(Path(__file__).resolve().with_suffix(".c")))
    with jobs.running(jobs.OPENMPI, len(CPUS), [program, str(counter), *map(str, work)], env=BOUND) as running:
        job, _ = find_job([running.launcher.pid])
        cpu_before = time.process_time()
        node = Node(job, Options())
        while node.is_opening:
            node.sample(1)
        opening, cpu_before = time.process_time() - cpu_before, time.process_time()
        batches, losses = [], []
        for _ in range(rounds):
            alone = speed_during(functools.partial(time.sleep, 1), counter)
            sampled = speed_during(lambda: batches.append(node.sample(1)), counter)
            losses.append(1 - sampled / alone)
        cpu = (time.process_time() - cpu_before) / rounds
    os.sched_setaffinity(0, CPUS)
    rate = sum(samples.count for batch in batches for rank in batch.ranks for samples in rank.samples) / rounds
    paused = sum(batch.paused for batch in batches) / rounds
    loss, error = statistics.mean(losses), statistics.stdev(losses) / rounds**0.5
    verdict(name, f"{loss:.2%} slower, give or take {error:.2%}", "under 1%", loss < 0.01)
    print(f"        {rate:.0f} samples a second, {cpu:.2%} of a CPU, ranks held for {paused:.2%} of the time")
    print(f"        the opening took {opening:.2f} s of CPU")


def main() -> None:
    rounds = int(sys.argv[1]) if sys.argv[1:] else 30
    with tempfile.TemporaryDirectory() as folder:
        for name, work in JOBS.items():
            measure(name, work, rounds, Path(folder) / "steps")


if __name__ == "__main__":
    main()
