"""How long a file, or all that is in a folder, has stayed unchanged."""

from __future__ import annotations

import contextlib
import os
import stat
import threading
import time
from collections.abc import Callable, Iterator

SHORTEST_PERIOD = 0.25
REST_PER_SCAN = 100  # Between scans, rest this many times what one cost.
STUCK_SECONDS = 10  # A file system that answers nothing for this long is taken to have no news.
PASSING_SECONDS = 0.2  # For our own words to reach the job's log through a pipe.


class Heartbeat:
    """It is read in a thread of its own, since its file system may be the one that is stuck."""

    def __init__(self, path: str, now: Callable[[], float], longest_period: float) -> None:
        self.path, self._now, self._longest_period = path, now, longest_period
        self._changed = self._scanned = now()
        self._stepped: float | None = None  # When the scan that is under way last had an answer.
        self._is_ours = False  # Whatever changes now is taken to be our own doing.
        self._wanted, self._done = threading.Event(), threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    def _marks(self, path: str) -> Iterator[object]:
        with contextlib.suppress(OSError):
            status = os.stat(path) if path == self.path else os.lstat(path)
            if path == self.path and stat.S_ISREG(status.st_mode):
                # NFS may answer from its cache for a minute, unless the file is opened.
                with contextlib.suppress(PermissionError), open(path, "rb") as file:
                    status = os.fstat(file.fileno())
            self._stepped = self._now()
            yield path, status.st_ino, status.st_size, status.st_mtime_ns
            for name in sorted(os.listdir(path)) if stat.S_ISDIR(status.st_mode) else ():
                yield from self._marks(os.path.join(path, name))

    def _run(self) -> None:
        before = None
        while True:
            was_wanted, was_ours = self._wanted.is_set(), self._is_ours
            self._wanted.clear()
            began = self._stepped = self._now()
            marks = hash(tuple(self._marks(self.path)))
            if marks != before and not (was_ours or self._is_ours):
                self._changed = self._now()
            before, self._scanned, self._stepped = marks, began, None
            if was_wanted:
                self._done.set()
            self._wanted.wait(max(SHORTEST_PERIOD, min(REST_PER_SCAN * (self._now() - began), self._longest_period)))

    def _scan_now(self) -> None:
        self._done.clear()
        self._wanted.set()
        self._done.wait(1)

    def restart(self) -> None:
        """For a job that has had no chance to write."""
        self._changed = self._now()

    @property
    def silent_for(self) -> float:
        stepped, now = self._stepped, self._now()
        is_stuck = stepped is not None and now - stepped > STUCK_SECONDS
        return max((now if is_stuck else self._scanned) - self._changed, 0)

    @contextlib.contextmanager
    def ignoring(self) -> Iterator[None]:
        """Our report may go into that very file or folder, and is no sign of life."""
        self._scan_now()
        self._is_ours = True
        try:
            yield
        finally:
            time.sleep(PASSING_SECONDS)
            self._scan_now()
            self._is_ours = False
