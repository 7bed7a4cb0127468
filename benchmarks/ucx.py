"""`mpiqueues show` on up to 64 live, deadlocked ranks: over UCX, beside the same job on ob1."""

from __future__ import annotations

import os
import resource
import statistics

from mpiqueues import codec

from measure import MPIQUEUES, jobs, seconds, verdict

# Ranks that spin without yielding can starve a small machine, so the full job needs 16 CPUs.
RANKS_PER_CPU = 4
RANKS = min(64, RANKS_PER_CPU * len(os.sched_getaffinity(0)))
REPEATS = 5


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(mpi: jobs.Mpi, source: str, **env: str) -> tuple[float, float, float]:
    """Seconds on the clock and on a CPU, and the median pause of a rank."""
    ring = "".join(f"{rank} recv 0 {(rank + 1) % RANKS} 7 64; " for rank in range(RANKS))
    with jobs.scripted(mpi, RANKS, f"* dup 1 0; * irecv 1 -1 1 8; * barrier 0; * ready; {ring}", env=env) as job:
        show = [MPIQUEUES, "show", str(job.launcher.pid), "--interval", "0"]
        processes = codec.loads(jobs.run(*show, "--json").stdout, "show's output").processes
        assert [process.source for process in processes] == [source] * RANKS
        before = children_cpu_seconds()
        wall = seconds(lambda: jobs.run(*show), REPEATS)
        cpu = (children_cpu_seconds() - before) / REPEATS
    return wall, cpu, statistics.median(process.pause or 0 for process in processes)


def compare_with_ob1(label: str, preposition: str, mpi: jobs.Mpi, source: str) -> None:
    ob1, other = measure(jobs.OPENMPI, "openmpi"), measure(mpi, source)
    # MPICH never gives up its CPU, so on a crowded node each sample of a stack waits for that rank's turn.
    unyielding = measure(jobs.OPENMPI, "openmpi", OMPI_MCA_mpi_yield_when_idle="0")
    for name, (wall, cpu, pause) in (("ob1", ob1), ("ob1 that does not yield", unyielding), (label, other)):
        print(f"{name}, {RANKS} ranks: show {wall:.2f} s, {cpu:.2f} s of CPU; a rank's pause {1e3 * pause:.1f} ms")
    ratio = other[0] / ob1[0]
    verdict(f"show {preposition} {label} against ob1", f"{ratio:.2f} times", "at most 1.2", ratio <= 1.2)
    verdict("an ordinary rank's pause", f"{1e3 * other[2]:.1f} ms", "under 5", other[2] < 0.005)


if __name__ == "__main__":
    compare_with_ob1("UCX", "over", jobs.UCX, "ucx")
