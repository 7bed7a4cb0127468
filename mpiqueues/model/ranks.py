"""Sets and sequences of ranks, kept as ranges so that nothing grows with the size of the job."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Iterator

from . import Ranges

SHORT_STRETCH = 64
STRIDE_GAIN = 4  # Strides must make a set this many times shorter.


def _range(triple: tuple[int, int, int]) -> range:
    first, last, stride = triple
    return range(first, last + (1 if stride > 0 else -1), stride)


def members(ranges: Ranges) -> Iterator[int]:
    return itertools.chain.from_iterable(map(_range, ranges))


def count(ranges: Ranges) -> int:
    return sum(len(_range(triple)) for triple in ranges)


def member(ranges: Ranges, index: int) -> int | None:
    """The world rank of a group's member, if it has one."""
    for triple in ranges if index >= 0 else ():
        run = _range(triple)
        if index < len(run):
            return run[index] if run[index] >= 0 else None
        index -= len(run)
    return None


def index_of(ranges: Ranges, world_rank: int) -> int | None:
    """The rank in a group of a process, if it is a member."""
    before = 0
    for run in map(_range, ranges):
        if world_rank in run:
            return before + run.index(world_rank)
        before += len(run)
    return None


def compress(ranks: Iterable[int]) -> Ranges:
    """Keeps the order."""
    runs: list[list[int]] = []
    for rank in ranks:
        run = runs[-1] if runs else None
        if run and rank >= 0 and run[1] >= 0 and rank != run[1] and run[2] in (0, rank - run[1]):
            run[1:] = rank, rank - run[1]
        else:
            runs.append([rank, rank, 0])
    return tuple((first, last, stride or 1) for first, last, stride in runs)


def spell_ranges(ranges: Ranges, most: int = 12) -> str:
    """Such as "0-3,8,10-30:2", cut short after `most` ranges."""
    parts = []
    for first, last, stride in ranges[:most]:
        run = _range((first, last, stride))
        if first < 0:
            parts.append("other-job")
        elif len(run) == 1 or (stride != 1 and len(run) <= 4):
            parts.append(",".join(map(str, run)))
        else:
            parts.append(f"{first}-{last}" + (f":{stride}" if stride != 1 else ""))
    return ",".join(parts) + (f",... ({count(ranges)} in all)" if len(ranges) > most else "")


def _gaps(ordered: list[int], low: int, high: int) -> list[tuple[int, int]]:
    """The ranks on either side of each gap between two indices. A long run is passed over at once."""
    if ordered[high] - ordered[low] == high - low:
        return []
    if high - low < SHORT_STRETCH:
        return [(ordered[i], ordered[i + 1]) for i in range(low, high) if ordered[i + 1] - ordered[i] > 1]
    middle = (low + high) // 2
    return _gaps(ordered, low, middle) + _gaps(ordered, middle, high)


def as_set(ranks: Iterable[int]) -> Ranges:
    """Sorted. Plain runs read better than strides, which are used only where they save much."""
    ordered = sorted(ranks)  # Most are in order already, and have no rank twice.
    if any(map(operator.eq, ordered, itertools.islice(ordered, 1, None))):
        ordered = sorted(set(ordered))
    if not ordered:
        return ()
    gaps = _gaps(ordered, 0, len(ordered) - 1)
    firsts, lasts = [ordered[0], *(first for _, first in gaps)], [*(last for last, _ in gaps), ordered[-1]]
    runs = tuple((first, last, 1) for first, last in zip(firsts, lasts))
    # No stride takes in a run of three or more.
    if len(runs) <= STRIDE_GAIN * max(sum(last - first >= 2 for first, last, _ in runs), 1):
        return runs
    strided = compress(ordered)
    return strided if STRIDE_GAIN * len(strided) < len(runs) else runs


def phrase(ranks: Iterable[int]) -> str:
    """ "rank 3" or "ranks 0-2,5"."""
    return phrase_ranges(as_set(ranks))


def phrase_ranges(ranges: Ranges) -> str:
    return f"rank{'s' if count(ranges) != 1 else ''} {spell_ranges(ranges)}"
