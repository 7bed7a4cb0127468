"""Stall a running job at a random place, in a way that ends by itself."""

import contextlib
import ctypes
import mmap
import os
import re
import shutil
import signal
import tempfile
import time

from mpiqueues.base import procfs

import jobs

IDLE, ARMED, STALLED = range(3)
PAGE_FAULT = -1
SOURCE = (jobs.PROGRAMS / "stall.c").read_text()
CALLS = re.findall(r"X\((\w+)\)", SOURCE.partition("#define PLACES(X)")[2].partition("#define")[0])
PATIENCE = 0.04  # Seconds for a rank to come to the chosen place, before another is chosen.


class Control(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_int) for name in ("state", "rank", "place", "countdown", "in_poll"))


class Stalls:
    def __init__(self, mpi, generator, has_own_link):
        self._generator, self._has_own_link = generator, has_own_link
        descriptor, self.control_file = tempfile.mkstemp(dir=jobs.SCRATCH.name)
        os.ftruncate(descriptor, ctypes.sizeof(Control))
        self._control = Control.from_buffer(mmap.mmap(descriptor, 0))
        os.close(descriptor)
        built = jobs.build(mpi, "stall.c", "-O2", "-shared", "-fPIC", "-Wl,--as-needed")
        self.library = shutil.copy(built, os.path.join(os.path.dirname(built), "librt-stall.so"))
        self._weights = dict.fromkeys(CALLS, 1.0)

    def _arm(self, job, place):
        """Whether the rank has come to that place. If not, it is left to run."""
        control, generator = self._control, self._generator
        control.rank, control.place = generator.randrange(len(job.pids)), place
        control.countdown, control.in_poll = generator.choice([0, 0, 1, 2, 5]), generator.randrange(2)
        control.state = ARMED
        deadline = time.monotonic() + PATIENCE * (4 if place == PAGE_FAULT else 1)
        while control.state == ARMED and time.monotonic() < deadline:
            time.sleep(0.002)
        return control.state == STALLED

    def _in_a_call(self, job):
        """Calls that this MPI does not make are tried less and less."""
        while True:
            (name,) = self._generator.choices(CALLS, self._weights.values())
            if self._arm(job, CALLS.index(name)):
                self._weights[name] = 1.0
                return name
            self._weights[name] = max(self._weights[name] / 2, 0.03)

    @contextlib.contextmanager
    def stalled(self, job):
        """Gives the name of the place."""
        kind = self._generator.choice(
            ["call"] * 5 + ["page fault"] * 3 + ["daemon"] + ["link"] * 3 * self._has_own_link
        )
        with contextlib.ExitStack() as release:
            release.callback(setattr, self._control, "state", IDLE)
            if kind == "daemon":
                daemon = procfs.stat(job.pids[0]).parent
                os.kill(daemon, signal.SIGSTOP)
                release.callback(os.kill, daemon, signal.SIGCONT)
            elif kind == "link":
                jobs.run("tc", "qdisc", "add", "dev", "lo", "root", "pfifo", "limit", "0", check=True)
                release.callback(jobs.run, "tc", "qdisc", "del", "dev", "lo", "root", check=True)
            elif kind == "call" or not self._arm(job, PAGE_FAULT):
                kind = self._in_a_call(job)
            yield kind
