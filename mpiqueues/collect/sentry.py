"""Stand guard over a node's ranks between looks: note each that ends or is about to, and their memory meanwhile.

A thread sleeps on each rank's pidfd and on its pipe of notices, so a healthy rank is never touched.
"""

import contextlib
import math
import os
import select
import threading
import time
from collections.abc import Callable, Collection
from typing import NamedTuple, Optional

from .. import codec
from ..base import blocking, procfs
from ..base.frozen import Frozen
from ..model import Failure, Memory, MemorySample, Process, Ranges, ranks
from ..targets import notices, vitals
from ..targets.target import Rank
from .discover import LocalJob

SHORTEST_TICK, LONGEST_TICK, RANKS_A_SECOND = 0.5, 4.0, 32  # The memory of so many ranks is read in a second.
EAGER_SEARCHES = 4  # For a rank's pipe. After those, one in so many ticks, which is soon enough for a rank that waits.
MOST_SAMPLES = 16
OOM_SECONDS = 10  # A rank that the kernel has killed may take this long to give its memory back.
MOST_CLEAN_EXITS = 2  # Or ends of unknown status. Only the first can explain anything.
SOONEST_SEARCH, LATEST_SEARCH = 0.05, 10.0
SETTLED_SECONDS = 4  # Ranks that have stayed the same for this long are taken not to be wrapper scripts.
ENDED = "its process has ended"


class Alarm(Frozen):
    """A rank that has ended, or is held just before that."""

    process: Process  # Only its identity and its `failure`.
    is_rank: bool  # Otherwise it may have been a helper that the rank's script ran.


class News(Frozen):
    """All that a node's sentry has to tell."""

    guarded: Ranges = ()  # The ranks whose end it would have seen.
    alarms: tuple[Alarm, ...] = ()  # The earliest first.


class _Kills(NamedTuple):
    time: float
    by_file: dict[str, Optional[int]]


class _GuardedRank:
    """One rank that is guarded."""

    def __init__(self, rank: Rank) -> None:
        self.rank, self.group = rank, vitals.MemoryGroup(rank.pid)
        self.pipe: Optional[notices.Pipe] = None
        self.is_rank = self.had_pipe = self.has_ended = False
        self.failure: Optional[Failure] = None
        self.samples: list[MemorySample] = []  # Their `seconds` are since 1970.
        self.searches = 0  # For its pipe.
        self.pidfd: Optional[int] = None
        with contextlib.suppress(OSError, AttributeError):  # Before Linux 5.3, the next tick notices its end.
            self.pidfd = os.pidfd_open(rank.pid)

    def keep(self, sample: MemorySample) -> None:
        """The older that samples are, the further apart."""
        self.samples.append(sample)
        if len(self.samples) > MOST_SAMPLES:
            ages = [sample.seconds - each.seconds for each in self.samples]
            del self.samples[min(range(1, MOST_SAMPLES), key=lambda i: (ages[i - 1] - ages[i + 1]) / (ages[i - 1] + 1))]


class Sentry:
    def __init__(self, on_alarm: Callable[[], None] = lambda: None) -> None:
        """`on_alarm` is called, from any thread, when there may be `news`."""
        self.on_alarm = on_alarm
        self._lock = threading.RLock()
        self._poller = select.epoll()  # It gives events in the order in which they came.
        self._guarded: dict[Optional[int], _GuardedRank] = {}  # By world rank.
        self._by_descriptor: dict[int, _GuardedRank] = {}
        self._kills: list[_Kills] = []
        self._key: Optional[str] = None
        self._has_thread = self._holds = False
        self._changed_at = time.monotonic()
        self._ticked = 0.0

    def forget(self) -> None:
        """Another job is starting."""
        with self._lock:
            for member in self._guarded.values():
                self._dismiss(member)
            self._key, self._guarded, self._changed_at = None, {}, time.monotonic()

    def follow(self, job: LocalJob) -> None:
        """It may be called again as more ranks start, or as scripts give way to the ranks that they start."""
        with self._lock:
            if job.key != self._key:
                self.forget()
                self._key, self._holds = job.key, True
            for rank in job.ranks:
                known = self._guarded.get(rank.world_rank)
                if known is None or (known.rank != rank and not (known.is_rank and known.has_ended)):
                    if known:
                        self._dismiss(known)
                    self._guard(_GuardedRank(rank))
            for member in self._guarded.values():
                member.searches = 0
            self._tick()
        if not self._has_thread:
            self._has_thread = True
            blocking.start_thread(self._run)

    def search_period(self) -> float:
        """How often to seek more ranks: soon after any change, and not at all once they have settled."""
        age = time.monotonic() - self._changed_at
        with self._lock:
            alive = [member for member in self._guarded.values() if not member.has_ended]
        if alive and all(each.is_rank for each in alive) and age > SETTLED_SECONDS:
            return math.inf
        return min(max(age / 4, SOONEST_SEARCH), LATEST_SEARCH)

    def news(self) -> News:
        """Since the job began."""
        with self._lock:
            guarded = ranks.as_set(rank for rank in self._guarded if rank is not None)
            failed = [(member.failure, member) for member in self._guarded.values() if member.failure]
        alarms, clean_exits = [], 0
        for failure, member in sorted(failed, key=lambda pair: pair[0].time):
            is_clean = failure.thread is None and not (failure.status or failure.signal or failure.out_of_memory)
            clean_exits += is_clean
            if not is_clean or clean_exits <= MOST_CLEAN_EXITS:
                rank, host = member.rank, os.uname().nodename
                process = Process(rank.world_rank, rank.pid, host, world_size=rank.world_size, failure=failure)
                if member.has_ended:
                    process = codec.replace(process, condition="dead", unknown={"communicators": ENDED})
                alarms.append(Alarm(process, member.is_rank))
        return News(guarded, tuple(alarms))

    def with_failure(self, process: Process) -> Process:
        """For a look at a rank that may be held."""
        member = self._guarded.get(process.world_rank)
        if member and member.failure and member.rank.pid == process.pid:
            return notices.as_it_failed(process, member.failure)
        return process

    def release(self, only: Collection[int] = ()) -> None:
        """Let those ranks die; or else all that are held, and hold no other rank of this job."""
        with self._lock:
            self._holds = self._holds and bool(only)
            for rank, member in self._guarded.items():
                if rank in only or not only:
                    self._close_pipe(member)

    def _guard(self, member: _GuardedRank) -> None:
        self._guarded[member.rank.world_rank], self._changed_at = member, time.monotonic()
        self.on_alarm()  # The news says which ranks are guarded.
        if member.pidfd is not None:
            self._listen(member.pidfd, member)

    def _listen(self, descriptor: int, member: _GuardedRank) -> None:
        self._by_descriptor[descriptor] = member
        self._poller.register(descriptor, select.EPOLLIN)

    def _close(self, descriptor: int) -> None:
        del self._by_descriptor[descriptor]
        self._poller.unregister(descriptor)
        os.close(descriptor)

    def _close_pipe(self, member: _GuardedRank) -> None:
        pipe, member.pipe = member.pipe, None
        if pipe:
            self._close(pipe.descriptor)

    def _dismiss(self, member: _GuardedRank) -> None:
        self._close_pipe(member)
        if member.pidfd is not None:
            self._close(member.pidfd)
        member.pidfd = None

    def _read_notices(self, member: _GuardedRank) -> None:
        if member.pipe is None:
            return
        is_open = member.pipe.read()
        if member.pipe.has_finished:
            member.has_ended = True
            self._dismiss(member)
            self._note_change()
        elif member.failure is None and self._holds and (failure := member.pipe.failure()):
            member.failure = codec.replace(failure, memory=self._memory(member, failure.time))
            self.on_alarm()
        if not is_open or not self._holds:
            self._close_pipe(member)

    def _note_change(self) -> None:
        """The command may go on to another job, which is then to be sought."""
        if all(member.has_ended for member in self._guarded.values()):
            self._changed_at = time.monotonic()
            self.on_alarm()

    def _memory(self, member: _GuardedRank, end: float) -> Optional[Memory]:
        samples = tuple(codec.replace(each, seconds=round(max(end - each.seconds, 0), 1)) for each in member.samples)
        return Memory(samples, vitals.node_memory("MemTotal"), member.group.limit) if samples else None

    def _was_killed_for_memory(self, member: _GuardedRank) -> Optional[bool]:
        """The group's count is the more exact, but the group may have gone with the rank."""
        for file in (member.group.events, "vmstat"):
            before = next((each.by_file[file] for each in self._kills if file in each.by_file), None)
            now = vitals.oom_kills(file)
            if before is not None and now is not None:
                return now > before
        return None

    def _note_end(self, member: _GuardedRank, when: float) -> None:
        self._read_notices(member)
        if member.has_ended:
            return
        status = vitals.wait_status(member.rank.pid, member.rank.started, member.pidfd)
        if status is None:
            failure = Failure("unknown", when)
        elif os.WIFSIGNALED(status):
            failure = Failure("signal", when, signal=vitals.signal_name(os.WTERMSIG(status)))
        else:
            failure = Failure("exit", when, status=os.WEXITSTATUS(status))
        if failure.kind == "unknown" or failure.signal == "SIGKILL":
            failure = codec.replace(failure, out_of_memory=self._was_killed_for_memory(member))
        member.failure = member.failure or codec.replace(failure, memory=self._memory(member, when))
        member.has_ended = True
        self._dismiss(member)
        self._note_change()
        if failure.status != 0:
            self.on_alarm()

    def _examine(self, member: _GuardedRank) -> None:
        """Whether it has started MPI, which shows in its threads or in its pipe."""
        if not member.is_rank:
            status = procfs.stat(member.rank.pid)
            member.is_rank = status is not None and status.threads > 1
        member.searches += 1
        is_due = member.searches < EAGER_SEARCHES or not member.searches % EAGER_SEARCHES
        if is_due and not member.had_pipe and (pipe := notices.find(member.rank.pid)):
            member.pipe, member.had_pipe, member.is_rank = pipe, True, True
            self._listen(pipe.descriptor, member)

    def _tick(self) -> None:
        self._ticked, now = time.monotonic(), time.time()
        alive = [member for member in self._guarded.values() if not member.has_ended]
        sizes = [vitals.resident(member.rank.pid) for member in alive]
        total, available = sum(sizes), vitals.node_memory("MemAvailable")
        for member, size in zip(alive, sizes):
            if size:
                member.keep(MemorySample(now, size, total, available))
                self._examine(member)
            elif member.pidfd is None and not procfs.is_alive(member.rank.pid, member.rank.started):
                self._note_end(member, now)
        files = {"vmstat", *(member.group.events for member in alive)}
        if not self._kills or now - self._kills[-1].time > OOM_SECONDS or files - self._kills[-1].by_file.keys():
            self._kills = [*self._kills[-1:], _Kills(now, {file: vitals.oom_kills(file) for file in files})]

    def _run(self) -> None:
        while True:
            period = min(max(SHORTEST_TICK, len(self._guarded) / RANKS_A_SECOND), LONGEST_TICK)
            events = self._poller.poll(max(self._ticked + period - time.monotonic(), 0))
            now = time.time()
            with self._lock:
                for order, (descriptor, _) in enumerate(events):
                    if member := self._by_descriptor.get(descriptor):  # The number may be a new rank's by now.
                        self._read_notices(member)
                        if descriptor == member.pidfd and not procfs.is_alive(member.rank.pid, member.rank.started):
                            self._note_end(member, now + order * 1e-6)
                if time.monotonic() >= self._ticked + period:
                    self._tick()
