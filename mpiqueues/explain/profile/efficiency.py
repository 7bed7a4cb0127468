"""What a job loses to uneven work and to communication, in the terms of the POP Centre of Excellence.

A rank's useful time is that outside MPI. Load balance is the mean of that over its maximum, and communication
efficiency is the maximum over the whole time. Work that is uneven in each step, but even over the run, counts there
as communication. Since all ranks are sampled at the same ticks, we can tell the two apart.
"""

from __future__ import annotations

import functools
import math
import operator
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from . import imbalance
from .imbalance import SMALLEST_GAP, Share
from .totals import RankTotals, Ticks

SIGMAS = 4.0
LASTING = 0.3  # The correlation between a rank's states at one tick and at the next.
LAGS = (1, 2, 4, 8, 16, 32, 64)  # Where samples are dear, they are taken at every second tick, or fourth, and so on.


class Efficiency(NamedTuple):
    load_balance: float = 1
    communication: float = 1
    # Shares of the time that would be saved, at most, if the work were even over the run, or in every step.
    by_balancing: float = 0
    by_balancing_steps: float = 0
    slowest_changes: bool = False
    all_wait_at_once: bool = False  # When the busiest rank waits, so do all the others.


def _least(shares: Sequence[Share]) -> float:
    """Of ranks that are much alike. The least of many would be too low by chance, so it is drawn towards the mean."""
    mean = imbalance.pooled(shares).value
    spread = statistics.fmean((share.value - mean) ** 2 for share in shares)
    chance = statistics.fmean(mean * (1 - mean) / max(share.samples, 1) for share in shares)
    trust = max(1 - chance / spread, 0) if spread else 0
    return mean + trust * (min(share.value for share in shares) - mean)


def _count(bits: int) -> int:
    return bin(bits).count("1")


def _waiting_lately(totals: RankTotals) -> Share:
    return Share(_count(totals.ticks.waiting), _count(totals.ticks.sampled))


def _union(sets: Iterable[int]) -> int:
    return functools.reduce(operator.or_, sets, 0)


class _Timelines:
    """What all ranks did at the same ticks. Each number is a set of ticks, as bits."""

    def __init__(self, ticks: Sequence[Ticks]) -> None:
        first = max(each.first for each in ticks)
        sampled = [each.sampled >> first - each.first for each in ticks]
        # Ranks whose samples are dear get only some of the others' ticks, so only those can be compared.
        fewest = max(map(_count, sampled)) / LAGS[-1] / 2
        common = min((each for each in sampled if _count(each) >= fewest), key=_count)
        self._waiting = [each.waiting >> first - each.first & common for each in ticks]
        self._working = [each & ~waiting & common for each, waiting in zip(sampled, self._waiting)]
        some_wait, some_work = _union(self._waiting), _union(self._working)
        self._mixed = some_wait & some_work
        self.all_wait = Share(_count(some_wait & ~some_work), _count(some_wait | some_work))

    def take_turns(self) -> bool:
        """Whether all wait at once more rarely than they would by chance. That shows with a few ranks."""
        shares = (Share(_count(waits), _count(waits | works)) for waits, works in zip(self._waiting, self._working))
        expected = self.all_wait.samples * math.prod(share.value for share in shares)
        return expected - self.all_wait.hits > max(SIGMAS * math.sqrt(expected), expected / 2)

    def last(self) -> bool:
        """Whether the same ranks work at one tick and at the next, while others wait. That shows in long steps."""
        lag = max(LAGS, key=lambda lag: _count(self._mixed & self._mixed >> lag) / lag)
        pairs = self._mixed & self._mixed >> lag
        covariance = variance = 0.0
        for waits, works in zip(self._waiting, self._working):
            sampled = pairs & (waits | works) & (waits | works) >> lag
            if count := _count(sampled):
                now, then = works & sampled, works >> lag & sampled
                covariance += _count(now & then) - _count(now) * _count(then) / count
                variance += _count(now) * (1 - _count(now) / count)
        return variance > 0 and covariance / variance > max(LASTING, SIGMAS / math.sqrt(_count(pairs)))


def of(totals: Mapping[int, RankTotals], by_level: Sequence[list[int]]) -> Efficiency:
    """`by_level` has the ranks that were sampled, as `imbalance.levels` gives them."""
    if not by_level:
        return Efficiency()

    def mean_and_least(share_of: Callable[[RankTotals], Share]) -> tuple[float, float]:
        levels = [[share_of(totals[rank]) for rank in level] for level in by_level]
        mean = statistics.fmean(share.value for level in levels for share in level)
        return mean, min(mean, *map(_least, levels))

    in_mpi, least_in_mpi = mean_and_least(imbalance.in_mpi_share)
    waiting, least_waiting = mean_and_least(_waiting_lately)
    timelines = _Timelines([totals[rank].ticks for level in by_level for rank in level])
    # The time for which even the busiest rank waits while some other works. Samples that are microseconds apart
    # would show as much in a job with steps that short, so it counts only with further evidence.
    is_serial = least_waiting - timelines.all_wait.value >= SMALLEST_GAP
    return Efficiency(
        load_balance=(1 - in_mpi) / (1 - least_in_mpi) if least_in_mpi < 1 else 1,
        communication=1 - least_in_mpi,
        by_balancing=in_mpi - least_in_mpi,
        by_balancing_steps=max(waiting - timelines.all_wait.value, 0),
        slowest_changes=is_serial and (timelines.take_turns() or timelines.last()),
        all_wait_at_once=timelines.all_wait.samples > 0 and not is_serial,
    )
