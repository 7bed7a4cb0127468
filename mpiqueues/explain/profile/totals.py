"""Add batches up, in memory that does not grow with the length of the run."""

from __future__ import annotations

from collections import Counter

from ...model import QueueName, Ranges
from .batch import Batch, Length, Look, RankBatch, Site

MAX_SITES = 400  # For each rank, as are the next two.
MAX_PATHS = 400
MAX_AWAITED = 64  # For each site.
MAX_READINGS = 64
MAX_COLUMNS = 120
OTHER = "[other]"


class History:
    """A queue's lengths over the whole run. When there are too many, every other one is dropped."""

    def __init__(self) -> None:
        self._kept: list[tuple[float, int]] = []
        self._stride, self._count = 1, 0
        self._last = (0.0, 0)
        self.latest = Length("unexpected", 0)

    def add(self, when: float, length: Length) -> None:
        self.latest, self._last = length, (when, length.length)
        if self._count % self._stride == 0:
            self._kept.append(self._last)
        self._count += 1
        if len(self._kept) > MAX_READINGS:
            self._kept, self._stride = self._kept[::2], 2 * self._stride

    @property
    def readings(self) -> list[tuple[float, int]]:
        """Seconds into the run, and the length then."""
        return self._kept if self._kept[-1:] == [self._last] else [*self._kept, self._last]


class RankTotals:
    def __init__(self, batch: RankBatch) -> None:
        self.latest = batch
        self.sites: Counter[Site] = Counter()
        self.paths: Counter[tuple[str, ...]] = Counter()
        self.awaited: dict[Site, Counter[Ranges]] = {}
        self.looks_at: Counter[Site] = Counter()  # Those that showed what was awaited.
        self.queues: dict[QueueName, History] = {}
        self.seconds = self.running = self.runnable = 0.0
        # For each column of the timeline: its samples, and those of them that were in MPI.
        self.column_samples = [0] * MAX_COLUMNS
        self.column_in_mpi = [0] * MAX_COLUMNS

    def _add_look(self, look: Look, now: float) -> None:
        for length in look.lengths:
            self.queues.setdefault(length.queue, History()).add(now - look.age, length)
        if look.site and look.awaited and (look.site in self.awaited or len(self.awaited) < MAX_SITES):
            self.looks_at[look.site] += 1
            known = self.awaited.setdefault(look.site, Counter())
            known.update(peers for peers in look.awaited if peers in known or len(known) < MAX_AWAITED)

    def add(self, batch: RankBatch, seconds: float, now: float, column: int) -> None:
        self.latest = batch
        self.seconds += 0 if batch.ended else seconds
        self.running += batch.running
        self.runnable += batch.runnable
        for samples in batch.samples:
            site, path = samples.site, samples.path
            if site not in self.sites and len(self.sites) >= MAX_SITES:  # The line goes first, then the function.
                site = Site(site.call, site.function if len(self.sites) < 2 * MAX_SITES else OTHER)
            if path not in self.paths and len(self.paths) >= MAX_PATHS:
                path = (OTHER, site.call) if site.call else (OTHER,)
            self.sites[site] += samples.count
            self.paths[path] += samples.count
            self.column_samples[column] += samples.count
            self.column_in_mpi[column] += samples.count if site.call else 0
        for look in batch.looks:
            self._add_look(look, now)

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
        self.paused += batch.paused
        middle = max(now - batch.seconds / 2, 0)
        while middle >= MAX_COLUMNS * self.column_seconds:
            self.column_seconds *= 2
            self.columns = (self.columns + 1) // 2
            for totals in self.ranks.values():
                totals.join_columns()
        column = int(middle / self.column_seconds)
        self.columns = max(self.columns, column + 1)
        for rank in batch.ranks:
            if rank.world_rank not in self.ranks:
                self.ranks[rank.world_rank] = RankTotals(rank)
            self.ranks[rank.world_rank].add(rank, batch.seconds, now, column)
            if rank.moved:
                self.last_move = now
