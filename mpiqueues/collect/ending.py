"""End a job's processes: exactly those, each known by its pid and start time."""

from __future__ import annotations

import contextlib
import os
import signal
import time
from collections.abc import Iterable

from ..base import procfs
from .discover import Table

Known = tuple[int, int]
GRACE_SECONDS = 10  # For a gdb of ours to let its rank go.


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
