"""What the tracker costs, beside the same calls untracked in the same process. Needs two idle cores.

python benchmarks/tracker.py [--mpi openmpi mpich PREFIX...] [--messages 10000000] [--python /usr/bin/python3]
"""

from __future__ import annotations

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import jobs

TRACK = [*jobs.MPIQUEUES, "track"]
# Yielding would slow the baseline and flatter the tracker. Ranks that stay on their cores are timed more steadily.
ENVIRONMENT = {**jobs.OPENMPI.env, "OMPI_MCA_mpi_yield_when_idle": "0", "OMPI_MCA_hwloc_base_binding_policy": "core"}
MOST_NANOSECONDS = 30
MOST_PERCENT = {"ping-pong": 10, "varied-ping-pong": 10, "halo": 1}
MOST_KILOBYTES = 256
RUNS = 5  # The latency between two cores differs from one start to the next.
PYTHON_CALLS = """
import array, threading, timeit
from mpi4py import MPI
def measure():
    data = array.array("d", [0])
    calls = timeit.repeat(lambda: MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, data), number=1000, repeat=200)
    print(min(calls) * 1e6)
measure()
threading.Thread(target=measure).start()
"""


def measure(mpi: str, ranks: int, *command: str) -> list[tuple[str, float, float]]:
    launch = [jobs.Mpi(mpi).tool("mpirun"), "-n", str(ranks), *TRACK, *command]
    output = subprocess.run(launch, env=ENVIRONMENT, check=True, stdout=subprocess.PIPE, text=True).stdout
    return [(name, float(a), float(b)) for name, a, b in map(str.split, output.splitlines())]


def report(label: str, figures: str, met: bool) -> bool:
    print(f"  {label:<42}{figures}{'' if met else '  over the target'}", flush=True)
    return met


def start_time(program: str) -> float:
    """`true` stands in for a launcher, so the program is inspected but not run."""
    times = []
    for _ in range(10):
        start = time.perf_counter()
        subprocess.run([*TRACK, "true", program], check=True)
        times.append(time.perf_counter() - start)
    return min(times)


def benchmark(mpi: str, folder: str, messages: int) -> bool:
    program, source = f"{folder}/tracker", str(Path(__file__).with_suffix(".c"))
    compiler = jobs.Mpi(mpi).tool("mpicc")
    subprocess.run([compiler, "-O2", "-g", "-w", source, "-ldl", "-o", program], env=ENVIRONMENT, check=True)
    print(mpi)
    met = True
    for level in ("single", "multiple"):
        for name, plain, tracked in measure(mpi, 1, program, level):
            figures = f"{plain:9.1f} ns {tracked - plain:+7.1f} ns a call"
            met &= report(f"{name}, thread {level}", figures, tracked - plain <= MOST_NANOSECONDS)
    for runs in zip(*(measure(mpi, 2, program, "single") for _ in range(RUNS))):
        name, plain = runs[0][0], statistics.median(plain for _, plain, _ in runs)
        percents = sorted(100 * (tracked / plain - 1) for _, plain, tracked in runs)
        percent = statistics.median(percents)
        figures = f"{plain:9.1f} ns {percent:+7.1f} % (from {percents[0]:.1f} to {percents[-1]:.1f})"
        met &= report(name, figures, percent <= MOST_PERCENT[name])
    with tempfile.TemporaryDirectory() as journals:
        for name, plain, checked in measure(mpi, 2, "env", f"MPIQUEUES_CHECK={journals}", program, "single"):
            report(f"{name}, under --check", f"{plain:9.1f} ns {100 * (checked / plain - 1):+7.1f} %", True)
    for _, early, late in measure(mpi, 1, program, "single", str(messages)):
        figures = f"{early:9.0f} kB {late - early:+7.0f} kB"
        met &= report(f"memory over {messages:,} messages", figures, late - early <= MOST_KILOBYTES)
    report("start of a rank", f"{1000 * start_time(program):9.0f} ms", True)
    return met


def benchmark_python(python: str) -> None:
    """The calls cannot pass the tracker by, so the baseline is another process."""
    launch = [jobs.OPENMPI.tool("mpirun"), "-n", "1"]

    def times(*tracker: str) -> list[float]:
        command = [*launch, *tracker, python, "-c", PYTHON_CALLS]
        output = subprocess.run(command, env=ENVIRONMENT, check=True, stdout=subprocess.PIPE, text=True).stdout
        return list(map(float, output.split()))

    print("mpi4py")
    rounds = [(times(), times(*TRACK)) for _ in range(5)]
    for index, thread in enumerate(("main", "another")):
        plain, tracked = (min(run[index] for run in runs) for runs in zip(*rounds))
        report(f"Allreduce, {thread} thread", f"{plain:9.1f} ns {tracked - plain:+7.1f} ns a call", True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--mpi", nargs="+", default=["openmpi", "mpich"], help="Debian's names, or prefixes")
    parser.add_argument("--messages", type=int, default=10_000_000)
    parser.add_argument("--python", help="an interpreter that has mpi4py for the system's Open MPI")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        results = [benchmark(mpi, folder, arguments.messages) for mpi in arguments.mpi]
    if arguments.python:
        benchmark_python(arguments.python)
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
