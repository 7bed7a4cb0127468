"""What `mpiqueues top` costs a balanced job that fills every CPU, at its default rate.

usage: top.py [SECONDS]

The job's speed is read each second: alone, under the command for SECONDS (28), and alone again. top.c says why that
speed is steady. To show what the method can resolve, one rank is then made 1% slower. The figures need an idle
machine. The opening of a run, which has a fixed cost, is given apart.
"""

from __future__ import annotations

import json
import math
import mmap
import os
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import MPIQUEUES, jobs, verdict

STEPS = {"steps of 50 us": 50, "steps of 2 ms": 2000}
BOUND = {"OMPI_MCA_hwloc_base_binding_policy": "hwthread", "OMPI_MCA_mpi_yield_when_idle": "0"}
SHARED = struct.Struct("3d")  # struct shared
ALONE_SECONDS, OPENING_SECONDS, CONTROL_SECONDS = 6, 5, 4
LARGEST_ERROR = 0.002


def speeds(shared: mmap.mmap, seconds: int) -> list[float]:
    readings = [SHARED.unpack(shared)]
    for _ in range(seconds):
        time.sleep(1)
        readings.append(SHARED.unpack(shared))
    return [(after[0] - before[0]) / (after[1] - before[1]) for before, after in zip(readings, readings[1:])]


def loss(slowed: list[float], alone: list[float]) -> tuple[float, float, str]:
    share = 1 - statistics.mean(slowed) / statistics.mean(alone)
    error = math.sqrt(sum(statistics.variance(each) / len(each) for each in (slowed, alone))) / statistics.mean(alone)
    return share, error, f"{share:.2%} slower, with a standard error of {error:.2%}"


def measure(name: str, step: int, seconds: int, path: str, shared: mmap.mmap) -> None:
    program = jobs.build(jobs.OPENMPI, str(Path(__file__).resolve().with_suffix(".c")))
    shared[:] = bytes(SHARED.size)
    with jobs.running(jobs.OPENMPI, len(os.sched_getaffinity(0)), [program, path, str(step)], env=BOUND) as job:
        jobs.step_back(job.pids.values(), niceness=0)
        time.sleep(0.5)
        alone = speeds(shared, ALONE_SECONDS)
        command = [MPIQUEUES, "top", str(job.launcher.pid), f"--duration={OPENING_SECONDS + seconds}", "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as top:
            opening, sampled = speeds(shared, OPENING_SECONDS), speeds(shared, seconds)
            report = json.loads(top.communicate()[0])
        alone += speeds(shared, ALONE_SECONDS)
        struct.pack_into("d", shared, SHARED.size - 8, 0.01)
        control = speeds(shared, CONTROL_SECONDS)
    rate = min(rank["samples"] for rank in report["ranks"]) / report["seconds"]
    share, error, figure = loss(sampled, alone)
    is_met = share < 0.01 and error < LARGEST_ERROR and rate > 95
    verdict(name, f"{figure}, at {rate:.0f} samples a second", f"under 1% at 100, within {LARGEST_ERROR:.1%}", is_met)
    print(f"        a rank with 1% more work reads as {loss(control, alone)[2]}")
    in_mpi = statistics.mean(rank["in_mpi"] for rank in report["ranks"])
    not_working = 1 - statistics.mean(sampled) * step / 1e6
    print(f"        it read {in_mpi:.1%} in MPI; the ranks waited or were interrupted for {not_working:.1%}")
    print(f"        the opening cost the job {OPENING_SECONDS * loss(opening, alone)[0]:.2f} s, once")


def main() -> None:
    seconds = int(sys.argv[1]) if sys.argv[1:] else 28
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as file:
        file.truncate(SHARED.size)
        with mmap.mmap(file.fileno(), SHARED.size) as shared:
            for name, step in STEPS.items():
                measure(name, step, seconds, file.name, shared)


if __name__ == "__main__":
    main()
