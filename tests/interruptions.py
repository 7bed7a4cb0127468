"""Interrupt `show` while it reads ranks through gdb, and see that every rank runs on.

python tests/interruptions.py [COUNT]
"""

import os
import random
import signal
import subprocess
import sys
import time

from mpiqueues.base import procfs

import jobs


def has_children(pid):
    return any(jobs.proc(pid, f"task/{thread}/children") for thread in procfs.threads(pid))


def interrupt_once(job, seed):
    """Returns the ranks that were left stopped or dead. The signal comes around the moment of attaching."""
    generator = random.Random(seed)
    command = [*jobs.MPIQUEUES, "show", str(job.launcher.pid)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    environment = {**os.environ, "MPIQUEUES_USE_GDB": "1"}
    with subprocess.Popen(command, env=environment, start_new_session=True, **quiet) as tool:
        while tool.poll() is None and not has_children(tool.pid):
            time.sleep(0.001)
        if seed % 2:
            while tool.poll() is None and not any(jobs.state(pid) in ("t", "T") for pid in job.pids.values()):
                pass
        else:
            time.sleep(generator.uniform(0, 0.3))
        os.killpg(tool.pid, signal.SIGINT)  # As a terminal does.
    assert tool.returncode == 130
    return [rank for rank, pid in job.pids.items() if jobs.state(pid) not in ("R", "S")]


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    count = int(sys.argv[1]) if sys.argv[1:] else 200
    with jobs.scripted(jobs.OPENMPI, 1, "* ready; * recv 0 0 1 4") as hung:
        harmed = sum(bool(interrupt_once(hung, seed)) for seed in range(count))
    print(f"{harmed} of {count} interruptions left a rank stopped or dead")
    sys.exit(harmed > 0)
