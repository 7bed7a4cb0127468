"""A run of sampling, wherever the ranks are."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .. import codec
from ..explain.profile.batch import STATES, Batch
from ..explain.profile.totals import Totals
from .collectors import Collectors
from .profile.node import longest_silence

RANKS_IN_A_SECOND = 64  # Each batch costs a little for every rank, so larger jobs get longer ones.
SHORTEST_COLUMN = 0.1  # Of the map of ranks over time, in seconds.


def _batch_seconds(duration: float | None, collectors: Collectors) -> float:
    """Of the first batches. Short runs get short ones, since each has one reading of a rank's memory."""
    seconds = min(max(duration / 20, 0.25), 0.5) if duration else 0.5
    local = collectors.here and collectors.here.job
    size = max(len(local.ranks) if local else 0, 4 * collectors.node_count)
    return min(max(seconds, size / RANKS_IN_A_SECOND), duration or 10, 10)


def _checked(value: Any) -> Batch:
    batch = codec.decode(Batch, value)
    numbers: list[float] = [batch.seconds]
    for rank in batch.ranks:
        numbers += [rank.world_rank, rank.running, rank.runnable, rank.paused]
        numbers += [(rank.memory or 0) / 1e9, rank.first_tick / 1e9]
        numbers += [samples.count - 1 for samples in rank.sites] + [path.count - 1 for path in rank.paths]
    if not all(0 <= number < 1e9 for number in numbers):
        raise ValueError("it has an impossible number")
    if any(rank.states.strip(STATES) for rank in batch.ranks):
        raise ValueError("it has an unknown state")
    return batch


class Run:
    def __init__(self, collectors: Collectors, duration: float | None, rate: float | None) -> None:
        self._collectors = collectors
        self._column_seconds = max(duration / 100, SHORTEST_COLUMN) if duration else 0.5
        self.restart()
        seconds = _batch_seconds(duration, collectors)
        arguments = {"batch_seconds": seconds, "duration": duration, "rate": rate}
        collectors.send("sample", _checked, longest_silence(seconds), **arguments)

    def restart(self) -> None:
        """Forget the samples so far."""
        self.totals = Totals(self._column_seconds)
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
