"""The ranks of many nodes, kept as a few patterns and a row of numbers for each rank.

The functions here take a `Folded` or a plain sequence of processes. They give *samples*: a sample stands for all
ranks that differ from it only in their host, their pause and the numbers that patterns.py names.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar, cast

from ... import codec
from ...model import Change, Process, Ranges
from . import patterns
from .forms import Pattern, Traits

Key = TypeVar("Key", bound=Hashable)
T = TypeVar("T")


class Table(NamedTuple):
    """A look at some ranks, with a list for each of their fields. The first six are those of their fingerprints."""

    hosts: list[str | None]
    pids: list[int | None]
    world_ranks: list[int | None]
    pauses: list[float | None]
    traits: list[Traits]
    numbers: list[Sequence[Any]]
    # These are empty for a look that serves only to be compared with the next.
    patterns: list[Pattern]
    rows: list[Sequence[int]]
    groups: list[tuple[Ranges, ...]]


def joined(tables: Sequence[Table]) -> Table:
    """As one, in order of rank. Processes that have no rank come last. There must be a table, and none empty."""
    tables = sorted(tables, key=lambda table: table.world_ranks[0] or 0)  # Nodes reply in any order.
    table = Table._make(functools.reduce(operator.iadd, parts, []) for parts in zip(*tables))
    # Every later step reads the ranks, and is far quicker with ones that lie side by side in memory.
    everyone: list[Any] = list(range(len(table.pids)))
    if table.world_ranks != everyone:
        keys = [math.inf if rank is None else rank for rank in table.world_ranks]
        order = sorted(everyone, key=keys.__getitem__)
        table = Table._make(column and [column[index] for index in order] for column in table)
        if table.world_ranks != everyone:
            return table
    return table._replace(world_ranks=everyone)


def by_key(keys: Iterable[Key], values: Iterable[T]) -> dict[Key, list[T]]:
    """The values that go with each key. Both keep their order."""
    found = defaultdict(list)
    for key, value in zip(keys, values):
        found[key].append(value)
    return dict(found)


def with_thread_ids(change: Change, process: Process) -> Change:
    """A change that ranks share has its dormant threads by their places."""
    if not change.dormant:
        return change
    ids = (thread.id for place, thread in enumerate(process.threads) if place in change.dormant)
    return codec.replace(change, dormant=tuple(ids))


class Fingerprints(Sequence[Process]):
    """A round that serves only to be compared with the next. It has no processes."""

    def __init__(self, table: Table) -> None:
        self.table = table

    def __len__(self) -> int:
        return 0

    def __getitem__(self, index: Any) -> Any:
        return ()[index]


class Folded(Sequence[Process]):
    """Stands in for a tuple of processes, in order of rank, and builds one only when asked."""

    def __init__(self, table: Table, changes: Sequence[Change | None] | None = None) -> None:
        self.table, self.patterns = table, table.patterns
        self.changes = changes or [None] * len(self)  # Ranks that changed alike share one.
        self.replaced: dict[int, Process] = {}  # By index. They differ from their patterns only in variables.

    def __len__(self) -> int:
        return len(self.patterns)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return tuple(map(self.__getitem__, range(len(self))[index]))
        if replaced := self.replaced.get(range(len(self))[index]):
            return replaced
        table, change = self.table, self.changes[index]
        process = patterns.fill(table.patterns[index], table.rows[index], table.groups[index])
        change = change and with_thread_ids(change, process)
        return codec.replace(process, host=table.hosts[index], pause=table.pauses[index], change=change)

    def __iter__(self) -> Iterator[Process]:
        return map(self.__getitem__, range(len(self)))

    @functools.cached_property
    def distinct_patterns(self) -> set[Pattern]:
        return set(self.patterns)

    @functools.cached_property
    def places(self) -> list[int]:
        """For each rank, that of its sample. Ranks with one pattern and one change have the same."""
        found: dict[object, int] = defaultdict(itertools.count().__next__)
        return list(map(found.__getitem__, zip(self.patterns, map(id, self.changes))))

    @functools.cached_property
    def samples(self) -> dict[int, Process]:
        """By their indices. Each is the first rank with its place."""
        found, index = {}, 0
        for place in range(max(self.places, default=-1) + 1):
            index = self.places.index(place, index)
            found[index] = self[index]
        return found

    def with_patterns(self, convert: Callable[[Process], Process]) -> Folded:
        """`convert` may move or drop a process's fields, but must not read its numbers."""
        converted = {each: codec.replace(each, process=convert(each.process)) for each in self.distinct_patterns}
        return Folded(self.table._replace(patterns=list(map(converted.__getitem__, self.patterns))), self.changes)


def as_processes(processes: Sequence[Process]) -> tuple[Process, ...]:
    """For a snapshot."""
    is_stand_in = isinstance(processes, (Folded, Fingerprints))
    return cast("tuple[Process, ...]", processes) if is_stand_in else tuple(processes)


def _column(processes: Sequence[Process], field: str) -> list[Any]:
    if isinstance(processes, Folded):
        return cast("list[Any]", getattr(processes.table, f"{field}s"))
    return [getattr(process, field) for process in processes]


def world_ranks(processes: Sequence[Process]) -> list[int | None]:
    return _column(processes, "world_rank")


def world_sizes(processes: Sequence[Process]) -> set[int | None]:
    alike = [pattern.process for pattern in processes.distinct_patterns] if isinstance(processes, Folded) else processes
    return {process.world_size for process in alike}


def hosts(processes: Sequence[Process]) -> list[str | None]:
    return _column(processes, "host")


def pids(processes: Sequence[Process]) -> list[int | None]:
    return _column(processes, "pid")


def pauses(processes: Sequence[Process]) -> list[float | None]:
    return _column(processes, "pause")


def samples(processes: Sequence[Process]) -> Sequence[Process]:
    """Each one once."""
    return list(processes.samples.values()) if isinstance(processes, Folded) else processes


def each(processes: Sequence[Process], describe: Callable[[Process], Any]) -> list[Any]:
    """What `describe` says of each process's sample."""
    if not isinstance(processes, Folded):
        return list(map(describe, processes))
    descriptions = list(map(describe, processes.samples.values()))
    return [descriptions[place] for place in processes.places]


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
