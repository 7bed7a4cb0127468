"""`show --json` on very long queues, beside the release before queues were kept by columns.

usage: long_queues.py [THAT RELEASE'S mpiqueues]; without it, the release is built from git's history.
"""

from __future__ import annotations

import compileall
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from measure import MPIQUEUES, jobs, verdict

RELEASE = "bb7673a"


class Cost(NamedTuple):
    cpu: float
    megabytes: float
    pause: float

    def __str__(self) -> str:
        return f"{self.cpu:.2f} s of CPU, {self.megabytes:.0f} MB, a pause of {1e3 * self.pause:.0f} ms"


def build_release(folder: str) -> list[str]:
    archive = subprocess.run(["git", "archive", RELEASE], cwd=jobs.ROOT, capture_output=True, check=True).stdout
    subprocess.run(["tar", "x"], cwd=folder, input=archive, check=True)
    subprocess.run([sys.executable, "setup.py", "-q", "build_ext", "--inplace"], cwd=folder, check=True)
    compileall.compile_dir(os.path.join(folder, "mpiqueues"), quiet=1)  # As measure.py does for ours.
    return ["env", "-C", folder, sys.executable, "-m", "mpiqueues"]


def show(program: list[str], pid: int, receives: int) -> Cost:
    with tempfile.TemporaryFile() as output:
        child = subprocess.Popen([*program, "show", "--json", "--interval", "0", str(pid)], stdout=output)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        output.seek(0)
        # The text is not kept, since the next child's peak of memory would count ours.
        listed, pause, tail = 0, 0.0, b""
        while chunk := output.read(1 << 20):
            listed += (tail[-10:] + chunk).count(b'"MPI_DOUBLE') - tail[-10:].count(b'"MPI_DOUBLE')
            pause = max([pause, *map(float, re.findall(rb'"pause":([\d.e-]+)[,}]', tail + chunk))])
            tail = chunk[-40:]
    if listed != receives:
        raise SystemExit(f"{program[-1]} listed {listed} receives of {receives}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, pause)


def costs(programs: list[list[str]], each: int, repeats: int) -> list[Cost]:
    """For each program, the least of several runs on two deadlocked ranks."""
    command = [jobs.build(jobs.OPENMPI, Path(__file__).resolve().with_name("receives.c")), str(each)]
    with jobs.running(jobs.OPENMPI, 2, command) as job:
        runs = [[show(program, job.launcher.pid, 2 * each) for program in programs] for _ in range(repeats)]
    return [Cost(*map(min, zip(*of_program))) for of_program in zip(*runs)]


def main(release: list[str]) -> None:
    now, then = costs([[MPIQUEUES], release], 100_000, repeats=3)
    print(f"100,000 receives on each of two ranks: {now}; the release: {then}")
    verdict("CPU beside the release", f"{then.cpu / now.cpu:.1f} times less", "6", 6 * now.cpu <= then.cpu)
    verdict("memory", f"{now.megabytes / then.megabytes:.0%}", "33%", 3 * now.megabytes <= then.megabytes)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1:] or build_release(scratch))
