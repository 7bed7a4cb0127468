"""`mpiqueues show` on 64 live, deadlocked ranks, beside loops that give only their stacks; and on their cores.

Given the path of an earlier `mpiqueues`, it compares the two on the cores.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Collection

from mpiqueues import codec

from measure import MPIQUEUES, jobs, seconds, verdict

RANKS = 64


def peak_megabytes(command: list[str]) -> float:
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_maxrss / 1024


def compare_on_cores(pids: Collection[int], earlier: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for pid in pids:
            jobs.take_core(pid, folder)
        ours = seconds(lambda: jobs.run(MPIQUEUES, "show", folder), 3)
        theirs = seconds(lambda: jobs.run(earlier, "show", folder, timeout=600), 1)
    print(f"{len(pids)} cores: show {ours:.2f} s, the earlier one {theirs:.1f} s")
    verdict("faster on cores", f"{theirs / ours:.0f} times", "10", theirs >= 10 * ours)


def main() -> None:
    ring = "".join(f"{rank} recv 0 {(rank + 1) % RANKS} 7 64; " for rank in range(RANKS))
    with jobs.scripted(jobs.OPENMPI, RANKS, f"* dup 1 0; * irecv 1 -1 1 8; * barrier 0; * ready; {ring}") as job:
        pids = job.pids.values()
        show = [MPIQUEUES, "show", str(job.launcher.pid), "--interval", "0"]

        def proved() -> float:
            snapshot = codec.loads(jobs.run(*show, "--json").stdout, "show's output")
            assert snapshot.diagnosis and len(snapshot.diagnosis.stuck) == RANKS
            return max(process.pause or 0 for process in snapshot.processes)

        pause = job.settle() and proved()
        rounds = [
            (
                seconds(lambda: jobs.run(*show), 1),
                seconds(lambda: [jobs.run("eu-stack", "-p", pid, check=True) for pid in pids], 1),
            )
            for _ in range(7)
        ]
        ours, stacks = map(statistics.median, zip(*rounds))
        gdb = seconds(lambda: [jobs.run(jobs.GDB, "-nx", "-batch", "-p", p, "-ex", "bt", check=True) for p in pids], 1)
        start = seconds(lambda: jobs.run(MPIQUEUES, "show", "--help", check=True))
        memory = peak_megabytes(show)
        if sys.argv[1:]:
            compare_on_cores(pids, sys.argv[1])
    print(f"{RANKS} ranks: show {ours:.2f} s, eu-stack {stacks:.2f} s, gdb {gdb:.1f} s")
    print(f"starting Python and importing, before any rank is read: {start:.2f} s")
    print(f"longest pause of a rank: {1e3 * pause:.1f} ms")
    verdict("faster than a loop of gdb", f"{gdb / ours:.0f} times", "20", gdb >= 20 * ours)
    verdict("faster than a loop of eu-stack", f"{stacks / ours:.2f} times", "4", 4 * ours <= stacks)
    verdict("memory", f"{memory:.0f} MB", "under 150", memory < 150)


if __name__ == "__main__":
    main()
