"""Make calls that may block for good, as any read behind a stuck file system can, and do without those that do."""

from __future__ import annotations

import os
import queue
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

T = TypeVar("T")

STALL_SECONDS = 0.01  # With no result for so long, one more thread takes on the calls that are left.
PATIENCE = 1.0  # With none for so long after the last call was begun, those that are under way are given up.

_under_way: set[tuple[object, int]] = set()  # One that was given up is not made again until it returns.
os.register_at_fork(after_in_child=_under_way.clear)


def start_thread(task: Callable[[], None]) -> None:
    """It takes no signal, not even a Ctrl-Z, since it may never get to handle one."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        threading.Thread(target=task, daemon=True).start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def each(function: Callable[[int], T], pids: Iterable[int]) -> dict[int, T]:
    """The function's result for each process, but for those on which it blocks."""
    left = deque(pid for pid in pids if (function, pid) not in _under_way)
    count = len(left)
    arrivals: queue.SimpleQueue[tuple[int, Any]] = queue.SimpleQueue()

    def work() -> None:
        while True:
            try:
                pid = left.popleft()
            except IndexError:
                return
            _under_way.add((function, pid))
            try:
                result: Any = function(pid)
            except Exception as error:
                result = error
            _under_way.discard((function, pid))
            arrivals.put((pid, result))

    results: dict[int, T] = {}
    waited = 0.0
    while len(results) < count and waited < PATIENCE:
        if left and (waited or not results):
            try:
                start_thread(work)
            except RuntimeError:  # The user's limit on processes.
                work()
            waited = 0.0
        try:
            pid, result = arrivals.get(timeout=STALL_SECONDS)
        except queue.Empty:
            waited += STALL_SECONDS
            continue
        if isinstance(result, Exception):
            raise result
        results[pid], waited = result, 0.0
    return results
