"""Look again and again at a job that makes system calls which a stop would end early. None may end early.

python tests/disturbance.py [LOOKS]
"""

import contextlib
import json
import re
import sys
import tempfile
import time
from pathlib import Path

import jobs
from jobs import MPIQUEUES, OPENMPI

WATCH_PERIOD = 0.5  # The shortest, which a timeout of 0 gives.


class Fragile:
    """Once its block has ended, `early` of the job's `made` calls have ended early."""

    def __init__(self):
        self.job, self.early, self.made = None, None, None


@contextlib.contextmanager
def fragile_job(*before):
    """`before` goes before the launcher."""
    found, stop = Fragile(), Path(tempfile.mkdtemp(dir=jobs.SCRATCH.name)) / "stop"
    command = [*before, *OPENMPI.launcher(2), jobs.build(OPENMPI, "fragile.c"), str(stop), "threads"]
    with jobs.started(command, 2, OPENMPI.env) as found.job:
        yield found
        stop.touch()
        assert found.job.launcher.wait(60) == 0, found.job.output
    counts = re.findall(r"ended early: (\d+) of (\d+)", found.job.output)
    assert len(counts) == 2
    found.early, found.made = (sum(map(int, column)) for column in zip(*counts))


def show(job, looks):
    for _ in range(0, looks, 2):
        report = json.loads(jobs.run(*MPIQUEUES, "show", job.launcher.pid, "--interval=0", "--json").stdout)
        assert all(process["threads"] for process in report["processes"])


def top(job, samples):
    while samples > 0:
        command = [*MPIQUEUES, "top", job.launcher.pid, "--duration=1", "--rate=100", "--json"]
        samples -= min(rank["samples"] for rank in json.loads(jobs.run(*command, check=True).stdout)["ranks"])


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    with fragile_job(*MPIQUEUES, "watch", "--timeout=0", "--") as fragile:
        end = time.monotonic() + 1.25 * count * WATCH_PERIOD  # Each look takes some time too.
        top(fragile.job, count)
        show(fragile.job, count)
        time.sleep(max(end - time.monotonic(), 0))
    print(f"{fragile.early} of {fragile.made} calls ended early in {count} looks by each of show, top and watch")
    sys.exit(fragile.early > 0)
