"""Add batches up, in memory that does not grow with the length of the run."""

from __future__ import annotations

import sys
from collections import Counter

from ...model import QueueName, Ranges
from .batch import COMPUTING, SEPARATOR, STATES, UNSEEN, Batch, Length, Look, RankBatch, Site

MAX_SITES = 400  # For each rank, as are the next two.
MAX_PATHS = 2000
MAX_AWAITED = 64  # For each site.
MAX_READINGS = 64
MAX_COLUMNS = 120
MAX_TICKS = 1 << 13
OTHER = "[other]"
SAMPLED_BITS, WAITING_BITS = str.maketrans(STATES, "0111"), str.maketrans(STATES, "0001")


class History:
    """A quantity's readings over the whole run. When there are too many, every other one is dropped."""

    def __init__(self) -> None:
        self._kept: list[tuple[float, int]] = []
        self._stride, self._count = 1, 0
        self._last = (0.0, 0)

    def add(self, when: float, value: int) -> None:
        self._last = (when, value)
        if self._count % self._stride == 0:
            self._kept.append(self._last)
        self._count += 1
        if len(self._kept) > MAX_READINGS:
            self._kept, self._stride = self._kept[::2], 2 * self._stride

    @property
    def latest(self) -> int:
        return self._last[1]

    @property
    def readings(self) -> list[tuple[float, int]]:
        """Seconds into the run, and the value then."""
        return self._kept if self._kept[-1:] == [self._last] else [*self._kept, self._last]


class Ticks:
    """The latest ticks at which a rank was sampled, and those at which it waited. Bit 0 stands for `first`."""

    def __init__(self) -> None:
        self.first = self.sampled = self.waiting = 0

    def add(self, first: int, states: str) -> None:
        if not 0 <= first - self.first <= 2 * MAX_TICKS:
            self.first, self.sampled, self.waiting = first, 0, 0
        self.sampled |= int(states[::-1].translate(SAMPLED_BITS), 2) << first - self.first
        self.waiting |= int(states[::-1].translate(WAITING_BITS), 2) << first - self.first
        excess = max(self.sampled.bit_length() - MAX_TICKS, 0)
        self.first, self.sampled, self.waiting = self.first + excess, self.sampled >> excess, self.waiting >> excess


class RankTotals:
    def __init__(self, batch: RankBatch) -> None:
        self.latest = batch
        self.sites: Counter[Site] = Counter()
        self.paths: Counter[str] = Counter()
        self.awaited: dict[Site, Counter[Ranges]] = {}
        self.looks_at: Counter[Site] = Counter()  # Those that showed what was awaited.
        self.queues: dict[QueueName, History] = {}
        self.latest_lengths: dict[QueueName, Length] = {}
        self.memory: History | None = None
        self.ticks = Ticks()
        self.seconds = self.running = self.runnable = 0.0
        # For each column of the timeline: its samples, and those of them that were in MPI.
        self.column_samples = [0] * MAX_COLUMNS
        self.column_in_mpi = [0] * MAX_COLUMNS

    def _add_look(self, look: Look, now: float) -> None:
        for length in look.lengths:
            self.queues.setdefault(length.queue, History()).add(now - look.age, length.length)
            self.latest_lengths[length.queue] = length
        if look.site and look.awaited and (look.site in self.awaited or len(self.awaited) < MAX_SITES):
            self.looks_at[look.site] += 1
            known = self.awaited.setdefault(look.site, Counter())
            known.update(peers for peers in look.awaited if peers in known or len(known) < MAX_AWAITED)

    def add(self, batch: RankBatch, seconds: float, now: float) -> None:
        self.latest = batch
        self.seconds += 0 if batch.ended else seconds
        self.running += batch.running
        self.runnable += batch.runnable
        for samples in batch.sites:
            site = samples.site
            if site not in self.sites and len(self.sites) >= MAX_SITES:  # The line goes first, then the function.
                site = Site(site.call, site.function if len(self.sites) < 2 * MAX_SITES else OTHER)
            self.sites[site] += samples.count
        for each in batch.paths:
            path = each.functions
            if path not in self.paths and len(self.paths) >= MAX_PATHS:
                last = path.rpartition(SEPARATOR)[2]
                path = OTHER + SEPARATOR + last if len(self.paths) < MAX_PATHS + MAX_SITES else OTHER
            self.paths[sys.intern(path)] += each.count  # Most ranks have the same ones.
        for look in batch.looks:
            self._add_look(look, now)
        if batch.states:
            self.ticks.add(batch.first_tick, batch.states)
        if batch.memory is not None:
            self.memory = self.memory or History()
            self.memory.add(now, batch.memory)

    def add_to_columns(self, states: str, start: float, end: float) -> None:
        """The states are spread evenly from `start` to `end`, which are in columns."""
        done = 0
        for column in range(int(start), int(end) + 1):
            until = len(states) if column + 1 > end else round(len(states) * (column + 1 - start) / (end - start))
            samples = until - done - states.count(UNSEEN, done, until)
            self.column_samples[column] += samples
            self.column_in_mpi[column] += samples - states.count(COMPUTING, done, until)
            done = until

    def join_columns(self) -> None:
        for counts in (self.column_samples, self.column_in_mpi):
            joined = [counts[index] + counts[index + 1] for index in range(0, MAX_COLUMNS, 2)]
            counts[:] = joined + [0] * len(joined)


class Totals:
    def __init__(self, column_seconds: float) -> None:
        self.ranks: dict[int, RankTotals] = {}
        self.world_size = 0
        self.seconds = 0.0
        self.paused = 0.0
        self.last_move: float | None = None  # Seconds into the run.
        self.column_seconds = column_seconds
        self.columns = 0  # How many are in use.
        self.problems: list[str] = []

    def add(self, batch: Batch, now: float) -> None:
        """`now` is the end of the batch, in seconds into the run."""
        self.seconds = max(self.seconds, now)
        self.world_size = max(self.world_size, batch.world_size)
        while now >= MAX_COLUMNS * self.column_seconds:
            self.column_seconds *= 2
            self.columns = (self.columns + 1) // 2
            for totals in self.ranks.values():
                totals.join_columns()
        start, end = max(now - batch.seconds, 0) / self.column_seconds, now / self.column_seconds
        self.columns = max(self.columns, round(end), 1)
        for rank in batch.ranks:
            if rank.world_rank not in self.ranks:
                self.ranks[rank.world_rank] = RankTotals(rank)
            self.ranks[rank.world_rank].add(rank, batch.seconds, now)
            self.ranks[rank.world_rank].add_to_columns(rank.states, start, min(end, MAX_COLUMNS - 0.5))
            self.paused += rank.paused
            if rank.moved:
                self.last_move = now
