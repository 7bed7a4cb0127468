"""The ranks of many nodes, kept as a few patterns and a row of numbers for each rank.

The functions here take a `Folded` or a plain sequence of processes. They give *samples*: a sample stands for all
ranks that differ from it only in their host, their pause and the numbers that patterns.py names.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeVar, cast

from ... import codec
from ...model import Change, Process, Ranges
from . import patterns
from .fingerprints import Fingerprint
from .forms import Pattern

Key = TypeVar("Key", bound=Hashable)


class FoldedRank(Fingerprint):
    """A whole look at a rank."""

    __slots__ = ("groups", "pattern", "row")

    pattern: Pattern
    row: Sequence[int]
    groups: tuple[Ranges, ...]


def with_thread_ids(change: Change, process: Process) -> Change:
    """A change that ranks share has its dormant threads by their places."""
    if not change.dormant:
        return change
    ids = (thread.id for place, thread in enumerate(process.threads) if place in change.dormant)
    return codec.replace(change, dormant=tuple(ids))


class Fingerprints(Sequence[Process]):
    """A round that serves only to be compared with the next. It has no processes."""

    def __init__(self, fingerprints: Sequence[Fingerprint]) -> None:
        self.fingerprints = fingerprints

    def __len__(self) -> int:
        return 0

    def __getitem__(self, index: Any) -> Any:
        return ()[index]


class Folded(Sequence[Process]):
    """Stands in for a tuple of processes, in order of rank, and builds one only when asked."""

    def __init__(
        self,
        ranks: Sequence[FoldedRank],
        changes: Sequence[Change | None] | None = None,
        pauses: Sequence[float | None] | None = None,
    ) -> None:
        self.ranks = ranks
        self.changes = changes or [None] * len(ranks)  # Ranks that changed alike share one.
        self.pauses = pauses or [rank.pause for rank in ranks]
        self.patterns = [rank.pattern for rank in ranks]
        self.replaced: dict[int, Process] = {}  # By index. They differ from their patterns only in variables.

    def __len__(self) -> int:
        return len(self.ranks)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return tuple(map(self.__getitem__, range(len(self))[index]))
        if replaced := self.replaced.get(range(len(self))[index]):
            return replaced
        rank, change = self.ranks[index], self.changes[index]
        process = patterns.fill(self.patterns[index], rank.row, rank.groups)
        change = change and with_thread_ids(change, process)
        return codec.replace(process, host=rank.host, pause=self.pauses[index], change=change)

    def __iter__(self) -> Iterator[Process]:
        return map(self.__getitem__, range(len(self)))

    @functools.cached_property
    def world_ranks(self) -> list[int | None]:
        return [rank.world_rank for rank in self.ranks]

    @functools.cached_property
    def firsts(self) -> list[int]:
        """For each rank, the index of the first with its pattern and its change."""
        found: dict[object, int] = {}
        return list(map(found.setdefault, zip(self.patterns, map(id, self.changes)), range(len(self))))

    @functools.cached_property
    def samples(self) -> dict[int, Process]:
        """By their indices."""
        return {index: self[index] for index in dict.fromkeys(self.firsts)}

    def with_patterns(self, convert: Callable[[Process], Process]) -> Folded:
        """`convert` may move or drop a process's fields, but must not read its numbers."""
        converted = {each: codec.replace(each, process=convert(each.process)) for each in set(self.patterns)}
        copy = Folded(self.ranks, self.changes, self.pauses)
        copy.patterns = list(map(converted.__getitem__, self.patterns))
        return copy


def as_processes(processes: Sequence[Process]) -> tuple[Process, ...]:
    """For a snapshot."""
    is_stand_in = isinstance(processes, (Folded, Fingerprints))
    return cast("tuple[Process, ...]", processes) if is_stand_in else tuple(processes)


def world_ranks(processes: Sequence[Process]) -> Sequence[int | None]:
    return processes.world_ranks if isinstance(processes, Folded) else [process.world_rank for process in processes]


def world_sizes(processes: Sequence[Process]) -> set[int | None]:
    alike = [pattern.process for pattern in set(processes.patterns)] if isinstance(processes, Folded) else processes
    return {process.world_size for process in alike}


def hosts(processes: Sequence[Process]) -> list[str | None]:
    return [each.host for each in (processes.ranks if isinstance(processes, Folded) else processes)]


def pauses(processes: Sequence[Process]) -> Sequence[float | None]:
    return processes.pauses if isinstance(processes, Folded) else [process.pause for process in processes]


def samples(processes: Sequence[Process]) -> Sequence[Process]:
    """Each one once."""
    return list(processes.samples.values()) if isinstance(processes, Folded) else processes


def each(processes: Sequence[Process], describe: Callable[[Process], Any]) -> list[Any]:
    """What `describe` says of each process's sample."""
    if not isinstance(processes, Folded):
        return list(map(describe, processes))
    descriptions = {index: describe(sample) for index, sample in processes.samples.items()}
    return list(map(descriptions.__getitem__, processes.firsts))


def grouped(processes: Sequence[Process], key: Callable[[Process], Key]) -> dict[Key, list[int]]:
    """The world ranks by the key of their samples. Processes that have no rank are left out."""
    groups: dict[Key, list[int]] = {}
    lists = each(processes, lambda sample: [] if sample.world_rank is None else groups.setdefault(key(sample), []))
    for group, rank in zip(lists, world_ranks(processes)):
        group.append(rank)
    return groups


def with_scopes(processes: Sequence[Process], scopes: dict[int | None, Any]) -> tuple[Process, ...]:
    """A copy in which some ranks have these variables."""
    indices = [index for index, rank in enumerate(world_ranks(processes)) if rank in scopes]
    replaced = {i: codec.replace(processes[i], scopes=scopes[processes[i].world_rank]) for i in indices}
    if isinstance(processes, Folded):
        return as_processes(codec.replace(processes, replaced=replaced))
    return tuple(replaced.get(index, process) for index, process in enumerate(processes))
