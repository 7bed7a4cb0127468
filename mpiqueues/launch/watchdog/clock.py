"""A clock that stands still while the job is suspended.

A scheduler stops or freezes every process of a job, the watchdog included, and tells none of them.
"""

from __future__ import annotations

import threading
import time

TICK = 0.25
LONGEST_STEP = 3 * TICK  # A longer gap between two ticks counts only for this much.


class AwakeClock:
    """`run` must be running in a thread of its own."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._seconds, self._ticked = 1.0, time.monotonic()

    def now(self) -> float:
        with self._lock:
            ticked, self._ticked = self._ticked, time.monotonic()
            self._seconds += min(self._ticked - ticked, LONGEST_STEP)
            return self._seconds

    def run(self) -> None:
        while True:
            time.sleep(TICK)
            self.now()
