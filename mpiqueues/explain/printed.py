"""The values of one expression over a job: the ranks that have each, and those that stand out."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from ..model import Snapshot

UNSEEN = "it was not found; if it runs on another node, name the job with --slurm or --hosts"
ODD_SHARE = 0.25  # The most ranks that can be called the odd ones out.
ODD_DISTANCE = 6  # From the median, in median distances from it.


class Group(NamedTuple):
    ranks: list[int]
    value: str | None
    reason: str | None = None  # Why there is no value.
    function: str | None = None  # Of the frame in which it was read.

    @property
    def number(self) -> float | None:
        try:
            return number if math.isfinite(number := float(self.value or "")) else None
        except ValueError:
            return None


def groups(snapshot: Snapshot) -> list[Group]:
    """In the order of their first ranks. Ranks that read it in different functions share a group that names none."""
    by_rank = {process.world_rank: process for process in snapshot.processes if process.world_rank is not None}
    size = max((process.world_size or 0 for process in by_rank.values()), default=0)
    found: dict[tuple[str | None, str | None], Group] = {}
    for rank in sorted({*by_rank, *range(size)}):
        process = by_rank.get(rank)
        scope = process.scopes[0] if process and process.scopes and process.scopes[0].variables else None
        value, function = (scope.variables[0].value, scope.frame.function) if scope else (None, None)
        reason = None if scope else next(iter(process.unknown.values()), UNSEEN) if process else UNSEEN
        group = found.setdefault((value, reason), Group([], value, reason, function))
        group.ranks.append(rank)
        if group.function != function:
            found[value, reason] = group._replace(function=None)
    return list(found.values())


def extremes(read: Sequence[Group]) -> tuple[Group, Group] | None:
    """The least and the greatest, if there are two numbers."""
    numbers = sorted((group for group in read if group.number is not None), key=lambda group: group.number or 0)
    return (numbers[0], numbers[-1]) if len(numbers) > 1 else None


def odd_ones(read: Sequence[Group]) -> list[Group]:
    """The few that differ where most agree, or that lie far from the rest, or that are no numbers among numbers."""
    total = sum(len(group.ranks) for group in read)
    usual = max(read, key=lambda group: len(group.ranks))
    numbers = [group.number for group in read for _ in group.ranks if group.number is not None]
    odd = [group for group in read if group is not usual]
    if 2 * len(usual.ranks) <= total and numbers:
        middle = statistics.median(numbers)
        reach = ODD_DISTANCE * statistics.median(abs(number - middle) for number in numbers)
        odd = [group for group in read if group.number is None or abs(group.number - middle) > reach]
    return odd if total > 2 and sum(len(group.ranks) for group in odd) <= max(ODD_SHARE * total, 1) else []
