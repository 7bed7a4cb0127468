"""A run of sampling, wherever the ranks are."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from ...explain.profile.totals import Totals
from ...readers.options import Options
from ..discover import Job
from .node import Node

if TYPE_CHECKING:
    from ..cluster.gather import Gatherer
    from .remote import Collectors

RANKS_IN_A_SECOND = 64  # Each batch costs a little for every rank, so larger jobs get longer ones.


def _batch_seconds(duration: float | None, job: Job | None, gatherer: Gatherer | None) -> float:
    """Short runs get short batches, each of which is a column of the map."""
    seconds = min(max(duration / 40, 0.25), 1.0) if duration else 1.0
    size = max(len(job.ranks) if job else 0, 4 * len(gatherer.engine.nodes) if gatherer else 0)
    return min(max(seconds, size / RANKS_IN_A_SECOND), duration or 10, 10)


class Run:
    def __init__(
        self, job: Job | None, gatherer: Gatherer | None, options: Options, duration: float | None, rate: float | None
    ) -> None:
        """`job` has the ranks on this machine, and `gatherer` reaches the others."""
        self._duration = duration
        self._batch_seconds = _batch_seconds(duration, job, gatherer)
        self._node = Node(job, options, rate) if job else None
        self._collectors: Collectors | None = None
        if gatherer:
            from . import remote

            self._collectors = remote.Collectors(gatherer, self._batch_seconds, duration, rate)
        self._began: float | None = time.monotonic() if job else None  # Not before a collector has started.
        self.totals = Totals(self._batch_seconds)

    def __enter__(self) -> Run:
        return self

    def __exit__(self, *details: object) -> None:
        if self._collectors:
            self._collectors.close()
            self.totals.problems = self._collectors.problems()

    def restart(self) -> None:
        """Forget the samples so far."""
        self._began, self.totals = time.monotonic(), Totals(self._batch_seconds)

    def _seconds_left(self) -> float:
        if self._duration is None or self._began is None:
            return float("inf")
        return self._began + self._duration - time.monotonic()

    @property
    def _is_sampling_here(self) -> bool:
        return self._node is not None and not self._node.has_ended and self._seconds_left() > 0

    @property
    def is_over(self) -> bool:
        """Collectors know the duration too, and end by themselves."""
        return not self._is_sampling_here and (self._collectors is None or self._collectors.have_ended)

    def advance(self, is_stopped: Callable[[], bool]) -> None:
        """Sample for a moment, and add what has come to the totals."""
        batches = []
        if self._node and self._is_sampling_here:
            # It ends with a column of the timeline, or batches would drift and leave columns empty.
            into_column = (time.monotonic() - (self._began or 0)) % self._batch_seconds
            batch = self._node.sample(min(self._batch_seconds - into_column, self._seconds_left()), is_stopped)
            batches.append((time.monotonic(), batch))
        elif self._collectors:
            self._collectors.wait(self._batch_seconds, is_stopped)
        if self._collectors:
            batches += self._collectors.take()
        if self._collectors and not is_stopped():  # Ctrl-C reaches ssh too, and that is no fault of a node.
            self._collectors.notice_troubles()
            self.totals.problems = self._collectors.problems()
        for ended, batch in batches:
            if self._began is None:
                self._began = ended - batch.seconds
            self.totals.add(batch, ended - self._began)
