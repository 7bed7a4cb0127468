"""Sample one rank, and hold what was found until the next batch."""

from __future__ import annotations

import os
import time
from collections import Counter

from ... import codec
from ...base import procfs
from ...errors import Error
from ...explain.profile import imbalance
from ...explain.profile.batch import Look, RankBatch, Samples, Site
from ...model import Process, Ranges, Thread, calls, ranks
from ...proof import change
from ...readers.options import Options
from ...targets import native
from ...targets.direct import DirectTarget
from ...targets.target import Rank
from .. import collector
from ..live import LiveRank
from . import observe

Stack = tuple[Site, tuple[str, ...]]

MAX_THREADS = 4
MAX_KNOWN_STACKS = 512
RELOAD_SECONDS = 2.0  # Doubled each time, since code that was made at run time never gets a name.
STOPPED = "it is stopped by a signal; `kill -CONT` lets it run on"
RETRY_SECONDS = 5.0  # A rank that gets no CPU holds up the sampling of all the others.


class Probe:
    def __init__(self, rank: Rank, options: Options) -> None:
        self._rank, self._options = rank, options
        self.pid = rank.pid
        self.pauses: list[float] = []  # In seconds, for the caller to take.
        self.world_rank = rank.world_rank
        self.world_size = rank.world_size
        self.ended = False
        self._target: DirectTarget | None = None
        self._reload_at, self._reload_seconds = 0.0, RELOAD_SECONDS
        self._retry_at = 0.0
        self._threads = [rank.pid]  # The main thread, and those that were seen in an MPI call.
        self._trouble: str | None = None
        self._no_queues: str | None = None
        self._samples: Counter[Stack] = Counter()
        self._known: dict[bytes, Stack] = {}  # Naming a stack costs more than taking it.
        self._looks: list[tuple[float, Look]] = []
        self._last_look: Process | None = None
        self._last_wait: list[Site | None] = []  # Empty before the first sample.
        self._moved = False
        self._times = self._scheduler_times()

    def _scheduler_times(self) -> tuple[int, int] | None:
        fields = procfs.read(f"{self.pid}/schedstat").split()
        return (int(fields[0]), int(fields[1])) if len(fields) > 1 else None

    def _read_cpus(self) -> Ranges:
        try:
            return ranks.as_set(os.sched_getaffinity(self.pid))
        except OSError:
            return ()

    def _open(self) -> DirectTarget:
        if self._target is None:
            self._target = DirectTarget(self._rank)
            self._known.clear()
        return self._target

    def _notice_end(self) -> None:
        self.ended = self.ended or not procfs.is_alive(self.pid, self._rank.started)

    def _is_ready(self) -> bool:
        return not self.ended and time.monotonic() >= self._retry_at

    def _fail(self, error: Exception, began: float) -> None:
        self._notice_end()
        if self.ended:
            return
        if isinstance(error, OSError):
            self._trouble = collector.explain(self._rank, error).unknown["communicators"]
        else:
            self._trouble = f"{error}; `mpiqueues show` can read it through gdb"
        if time.monotonic() - began > 1:
            self._retry_at = time.monotonic() + RETRY_SECONDS

    def _notice_new_libraries(self, thread: Thread) -> None:
        if any(frame.module is None for frame in thread.frames) and time.monotonic() >= self._reload_at:
            self._target = None
            self._reload_at = time.monotonic() + self._reload_seconds
            self._reload_seconds *= 2

    def _glance_at(self, target: DirectTarget, thread_id: int) -> Stack:
        target.pause_seconds = 0.0
        sample = target.sample(thread_id)
        self.pauses.append(target.pause_seconds)
        if sample.why_not:
            return Site(None, "the kernel"), ("the kernel",)
        key = native.addresses(sample.unwound)
        if key not in self._known:
            if len(self._known) >= MAX_KNOWN_STACKS:
                self._known.clear()
            thread = target.named(sample)
            self._known[key] = (observe.site_of(thread), observe.path_of(thread))
            self._notice_new_libraries(thread)
        return self._known[key]

    def _glance(self) -> Stack:
        """Of the first thread that is in MPI, or else of the main one."""
        target = self._open()
        main = self._glance_at(target, self.pid)
        for number in self._threads[1:] if main[0].call is None else ():
            if not procfs.stat(self.pid, number):
                self._threads.remove(number)
            elif (other := self._glance_at(target, number))[0].call:
                return other
        return main

    def sample(self, is_counted: bool = True) -> bool | None:
        """Take one sample of its stack, and say whether it was waiting. None if it could not be sampled."""
        if not self._is_ready():
            return None
        began = time.monotonic()
        try:
            site, path = self._glance()
        except (OSError, Error) as error:
            self._fail(error, began)
            return None
        self._trouble = None
        if is_counted:
            self._samples[site, path] += 1
        wait = site if site.call and calls.blocks(site.call) else None
        self._moved = self._moved or self._last_wait not in ([], [wait])
        self._last_wait = [wait]
        return imbalance.is_waiting(site)

    def look(self) -> None:
        """Read its queues. This is no sample: its time is not as random, and it takes long to prepare."""
        if not self._is_ready():
            return
        began = time.monotonic()
        try:
            process = LiveRank(self._open(), self._options).look()
        except (OSError, Error) as error:
            self._fail(error, began)
            return
        if self.world_rank is None:
            self.world_rank = process.world_rank
        self.world_size = self.world_size or process.world_size
        self._no_queues = process.unknown.get("communicators")
        callers = [thread.id for thread in process.threads if thread.call]
        self._threads = list(dict.fromkeys([*self._threads, *callers]))[:MAX_THREADS]
        if self._last_look and change.has_progressed(self._last_look, process):
            self._moved = True
        self._last_look = process
        site = observe.site_of_call(process.call) if process.call else None
        self._looks.append((time.monotonic(), Look(0, observe.lengths(process), site, observe.awaited(process))))
        self.pauses.append(process.pause or 0.0)

    def take(self) -> RankBatch | None:
        """What was found since the last time. None for as long as it is not known which rank this is."""
        samples, looks, moved = self._samples, self._looks, self._moved
        self._samples, self._looks, self._moved = Counter(), [], False
        self._notice_end()
        if self.world_rank is None:
            return None
        stat = procfs.stat(self.pid)
        trouble = STOPPED if stat and stat.state == "T" else self._trouble
        before, after = self._times, self._scheduler_times()
        self._times = after
        running = runnable = 0.0
        if before and after and not self.ended:
            running, runnable = (after[0] - before[0]) / 1e9, (after[1] - before[1]) / 1e9
        now = time.monotonic()
        return RankBatch(
            self.world_rank,
            os.uname().nodename,
            self.pid,
            tuple(Samples(site, path, count) for (site, path), count in samples.items()),
            tuple(codec.replace(look, age=now - when) for when, look in looks),
            moved,
            self._read_cpus(),
            running,
            runnable,
            self.ended,
            trouble,
            self._no_queues,
        )
