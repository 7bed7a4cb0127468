"""What `mpiqueues watch` costs a healthy job.

Wall-clock times on a shared machine vary by more than the 1% in question. So the figure that is judged is a
bound from the watchdog's own accounts: all of its CPU time, as if every rank had to wait for it, plus every
pause of every rank, as if each held up the whole job. Looks come at least a quarter of the timeout apart,
so the run is a scale model: its timeout is a fraction of the default, and the looks are that much denser.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from mpiqueues.base import procfs

from measure import jobs, verdict

RANKS = 2
SETTLING_SECONDS, GUARD_SECONDS = 7, 8
SECONDS, TIMEOUT, DEFAULT_TIMEOUT = 22, 20, 60
# The real command, with its looks counted. The CPU time of a look includes that of the workers, which live on.
ACCOUNTED = """
import json, os, sys, time
from mpiqueues.base import procfs
from mpiqueues.cli import main
from mpiqueues.launch.watchdog.watched_job import WatchedJob

looks, real = [], WatchedJob.look

def look(self, *source):
    snapshot = real(self, *source)
    children = map(int, procfs.read(f"self/task/{os.getpid()}/children").split())
    workers = [pid for pid in children if procfs.command(pid) == procfs.command(os.getpid())]
    cpu = time.process_time() + sum(procfs.run_time(pid, pid) for pid in workers) / 1e9
    looks.append((cpu, sum(process.pause or 0 for process in snapshot.processes)))
    return snapshot

WatchedJob.look = look
status = main.main(sys.argv[2:])
with open(sys.argv[1], "w") as file:
    json.dump({"cpu": time.process_time() + sum(os.times()[2:4]), "looks": looks}, file)
sys.exit(status)
"""


def rounds_per_second(prefix: list[str], folder: Path) -> float:
    """Of a job that does nothing but communicate, which feels every pause."""
    done = folder / "done"
    done.unlink(missing_ok=True)
    program = jobs.build(jobs.OPENMPI, "watch_busy.c")
    with jobs.started(
        [*prefix, *jobs.OPENMPI.launcher(RANKS), program, str(done), "0"], RANKS, jobs.OPENMPI.env
    ) as job:
        began = time.monotonic()
        time.sleep(SECONDS)
        done.touch()
        seconds = time.monotonic() - began
        if status := job.launcher.wait(60):
            raise subprocess.CalledProcessError(status, prefix, job.output)
        return int(job.output.split("rounds ")[1]) / seconds


def guard_share() -> float:
    """Of one CPU, for all that `watch --track` does between looks."""
    program = [jobs.build(jobs.OPENMPI, "fails.c"), "wait"]
    command = [*jobs.MPIQUEUES, "watch", "--track", "--timeout=3600", *jobs.OPENMPI.launcher(RANKS), *program]
    with jobs.started(command, RANKS, jobs.OPENMPI.env) as job:
        pid, spent = job.launcher.pid, []
        for seconds in (SETTLING_SECONDS, GUARD_SECONDS):
            time.sleep(seconds)
            spent.append(sum(procfs.run_time(pid, thread) or 0 for thread in procfs.threads(pid)))
    return (spent[1] - spent[0]) / 1e9 / GUARD_SECONDS


def wrapped_calls(prefix: list[str]) -> dict[str, float]:
    """Nanoseconds of CPU time for each of the calls that the tracker passes on so as to see a failure."""
    program = jobs.build(jobs.OPENMPI, Path(__file__).resolve().with_name("wrapped.c"), "-O2")
    output = jobs.run(*prefix, *jobs.OPENMPI.launcher(1), program, env=jobs.OPENMPI.env, check=True).stdout
    return {name: float(cost) for name, _, cost in (line.rpartition(" ") for line in output.splitlines())}


def main() -> None:
    share = guard_share()
    verdict("standing guard between looks", f"{share:.3%} of a CPU", "under 0.2%", share < 0.002)
    bare, held = wrapped_calls([]), wrapped_calls([*jobs.MPIQUEUES, "watch", "--track"])
    for name, cost in bare.items():
        print(f"{name}: {cost:.0f} ns alone, {held[name]:.0f} ns under --track, a ratio of {held[name] / cost:.2f}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        accounts = folder / "accounts.json"
        alone = rounds_per_second([], folder)
        watch = [sys.executable, "-c", ACCOUNTED, str(accounts), "watch", f"--timeout={TIMEOUT}", "--"]
        watched = rounds_per_second(watch, folder)
        spent = json.loads(accounts.read_text())
    cpu, looks = spent["cpu"], spent["looks"]
    paused = sum(pause for _, pause in looks)
    if len(looks) < 2:
        sys.exit("the watchdog did not read the ranks twice, so there is nothing to measure")
    later = (looks[-1][0] - looks[0][0] + paused - looks[0][1]) / (len(looks) - 1)
    print(f"{RANKS} ranks on {os.cpu_count()} cores for {SECONDS} s, --timeout {TIMEOUT}: {len(looks)} looks")
    print(f"start-up and first look: {1e3 * sum(looks[0]):.0f} ms; each later look: {1e3 * later:.1f} ms")
    print(f"ranks paused {1e3 * paused:.1f} ms in all; watchdog's CPU time {1e3 * cpu:.0f} ms")
    print(f"wall-clock time for the same work, watched over alone: {alone / watched:.3f} (noisy)")
    whole, steady = (cpu + paused) / SECONDS, later / (DEFAULT_TIMEOUT / 4)
    print(f"bound for this short run, start-up included: {whole:.2%}")
    running = later * (len(looks) - 1) / (SECONDS - TIMEOUT / 4)
    verdict("bound after the first look, in this run", f"{running:.2%}", "under 1%", running < 0.01)
    print(f"at the default timeout, with looks as dense as they can be: {steady:.2%} (calculated)")


if __name__ == "__main__":
    main()
