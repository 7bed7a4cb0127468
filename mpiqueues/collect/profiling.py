"""A run of sampling, wherever the ranks are."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .. import codec
from ..explain.profile.batch import Batch
from ..explain.profile.totals import Totals
from .collectors import Collectors

RANKS_IN_A_SECOND = 64  # Each batch costs a little for every rank, so larger jobs get longer ones.


def _batch_seconds(duration: float | None, collectors: Collectors) -> float:
    """Short runs get short batches, each of which is a column of the map."""
    seconds = min(max(duration / 40, 0.25), 1.0) if duration else 1.0
    local = collectors.here and collectors.here.job
    size = max(len(local.ranks) if local else 0, 4 * collectors.node_count)
    return min(max(seconds, size / RANKS_IN_A_SECOND), duration or 10, 10)


def _checked(value: Any) -> Batch:
    batch = codec.decode(Batch, value)
    numbers: list[float] = [batch.seconds, batch.paused]
    for rank in batch.ranks:
        numbers += [rank.world_rank, rank.running, rank.runnable, *(samples.count - 1 for samples in rank.samples)]
    if not all(0 <= number < 1e9 for number in numbers):
        raise ValueError("it has an impossible number")
    return batch


class Run:
    def __init__(self, collectors: Collectors, duration: float | None, rate: float | None) -> None:
        self._collectors = collectors
        self._batch_seconds = seconds = _batch_seconds(duration, collectors)
        self.restart()
        collectors.send("sample", _checked, seconds, batch_seconds=seconds, duration=duration, rate=rate)

    def restart(self) -> None:
        """Forget the samples so far."""
        self.totals = Totals(self._batch_seconds)
        self._sampled: dict[str, float] = {}  # Seconds, by node. Each has its own clock.

    @property
    def is_over(self) -> bool:
        return not self._collectors.is_waiting

    def advance(self, is_stopped: Callable[[], bool]) -> None:
        """Sample for a moment, and add what has come to the totals."""
        if self._collectors.here:
            self._collectors.here.is_interrupted = is_stopped
        for node, reply in self._collectors.receive():
            if reply.value:
                self._sampled[node] = self._sampled.get(node, 0) + reply.value.seconds
                self.totals.add(reply.value, self._sampled[node])
        self.totals.problems = self._collectors.problems()
