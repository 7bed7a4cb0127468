"""Save a job's cores, and end its processes: exactly those, each known by its pid and start time."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import time
from collections.abc import Iterable

from ..base import procfs
from ..errors import Error
from ..targets import cores
from . import through_gdb
from .discover import LocalJob, Table

Known = tuple[int, int]
# To gdb, a core that it could not write is worth only a warning.
WRITE_FAILED = re.compile("Failed to write corefile|writing note section|cannot close")


def descendants(table: Table, roots: Iterable[int]) -> set[Known]:
    """With the roots themselves."""
    tops = set(roots)
    return {(pid, stat.started) for pid, stat in table.stats.items() if not tops.isdisjoint(table.lineage(pid))}


def send(processes: Iterable[Known], number: signal.Signals) -> None:
    for pid, started in processes:
        with contextlib.suppress(OSError):
            if procfs.is_alive(pid, started):
                os.kill(pid, number)


def wait(processes: Iterable[Known], seconds: float) -> list[Known]:
    """Returns those that are still alive."""
    alive, deadline = list(processes), time.monotonic() + seconds
    while (alive := [known for known in alive if procfs.is_alive(*known)]) and time.monotonic() < deadline:
        time.sleep(0.02)
    return alive


def kill(processes: Iterable[Known]) -> list[Known]:
    doomed = list(processes)
    send(doomed, signal.SIGKILL)
    return wait(doomed, 10)


def save_cores(job: LocalJob, folder: str) -> None:
    os.makedirs(folder, exist_ok=True)
    for rank in job.ranks:
        name = f"core.{rank.pid if rank.world_rank is None else rank.world_rank}"
        partial = os.path.join(folder, f".{name}")
        try:
            complaints = through_gdb.run(["-p", str(rank.pid), "-ex", f"gcore .{name}"], folder).stderr
            if WRITE_FAILED.search(complaints) or not cores.is_core(partial) or cores.truncation(partial):
                raise Error(f"gdb could not save the core of process {rank.pid} in {folder}; check the space there")
            os.replace(partial, os.path.join(folder, name))
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(partial)
