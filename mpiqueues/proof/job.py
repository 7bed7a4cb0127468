"""A job's ranks, with each communicator joined to its counterparts on the other ranks."""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from .. import codec
from ..errors import Error
from ..model import Communicator, Process, Ranges, ranks
from . import _integers, folding
from .folding import Folded, patterns
from .graph import Gate
from .records import PLAIN_ROW, End, Record, Row

T = TypeVar("T")
# The diagnosis lists every rank that was not seen. More than any real job has mean a damaged file.
MAX_UNSEEN = 2_000_000


class _OnDemand(Mapping[int, T]):
    def __init__(self, ranks: Collection[int], make: Callable[[int], T]) -> None:
        self._ranks, self._make = ranks, make
        self._made: dict[int, T] = {}

    def __getitem__(self, rank: int) -> T:
        if rank not in self._made:
            self._made[rank] = self._make(rank)
        return self._made[rank]

    def __contains__(self, rank: object) -> bool:
        return rank in self._ranks

    def __iter__(self) -> Iterator[int]:
        return iter(self._ranks)

    def __len__(self) -> int:
        return len(self._ranks)


class GlobalCommunicator:
    """One communicator, as all of its ranks have it."""

    def __init__(self, job: Job, groups: tuple[Ranges, ...]) -> None:
        self.job = job
        self.groups = groups  # Two for an intercommunicator; none if they are not known.
        self.places: dict[int, int] = {}  # Where it is among the communicators of each rank that was seen.
        self.sides: dict[Ranges | None, Side] = {}

    @functools.cached_property
    def seen(self) -> Mapping[int, Member]:
        return _OnDemand(self.places, lambda rank: self.job.members[rank][self.places[rank]])

    def rank_of(self, world_rank: int) -> int | None:
        """Its rank here, within its own group."""
        if not self.groups:
            return self.seen[world_rank].comm.rank if world_rank in self.places else None
        return next((index for group in self.groups if (index := ranks.index_of(group, world_rank)) is not None), None)

    def sample_at(self, rank: int) -> Communicator:
        """As the rank's record has it."""
        return self.job.records[rank].communicators[self.places[rank]]

    @functools.cached_property
    def ranks_by_record(self) -> dict[tuple[Record, int], list[int]]:
        """With its place in that record."""
        records = map(self.job.records.__getitem__, self.places)
        return folding.by_key(zip(records, self.places.values()), self.places)

    @functools.cached_property
    def samples(self) -> list[Communicator]:
        """As each of its ranks' records has it."""
        return [record.communicators[place] for record, place in self.ranks_by_record]

    @functools.cached_property
    def ends(self) -> dict[int, End]:
        records = map(self.job.records.__getitem__, self.places)
        return dict(zip(self.places, map(functools.cache(Record.end), records, self.places.values())))

    @functools.cached_property
    def world_ranks(self) -> list[int]:
        return list(itertools.chain.from_iterable(map(ranks.members, self.groups)))

    @functools.cached_property
    def is_wholly_seen(self) -> bool:
        return bool(self.groups) and all(map(self.places.__contains__, self.world_ranks))

    @functools.cached_property
    def is_numbered(self) -> bool:
        """Whether the tracker has counted its collectives on every rank that was seen."""
        return all(comm.collective_count is not None for comm in self.samples)

    @functools.cached_property
    def anyone(self) -> Gate:
        return Gate(True, self.world_ranks, tuple(triple for group in self.groups for triple in group))

    @property
    def sample(self) -> Communicator:
        """As one of its ranks has it, for its name."""
        return self.seen[next(iter(self.places))].comm


class Side:
    """A communicator as one of its groups sees it. Only an intercommunicator has two."""

    __slots__ = ("communicator", "peers")

    def __init__(self, communicator: GlobalCommunicator, peers: Ranges | None) -> None:
        self.communicator = communicator
        self.peers = peers  # The world ranks that it can send to, in the order of their ranks here; None if unknown.


class Member:
    """One rank on one communicator. To read its `process` or its `comm` may build the whole rank."""

    __slots__ = ("communicator", "peers", "place", "rank")

    def __init__(self, rank: int, place: int, side: Side) -> None:
        """`place` is the communicator's among those of the process."""
        self.rank, self.place, self.communicator, self.peers = rank, place, side.communicator, side.peers

    @property
    def process(self) -> Process:
        return self.communicator.job.processes[self.rank]

    @property
    def comm(self) -> Communicator:
        return (self.process.communicators or ())[self.place]


def _stated_size(processes: Sequence[Process]) -> int:
    """One rank's memory may be corrupt, so the size that most of them state counts."""
    stated = set(filter(None, folding.world_sizes(processes)))
    sizes = Counter(stated if len(stated) < 2 else filter(None, folding.each(processes, lambda each: each.world_size)))
    return max(sizes, key=lambda size: (sizes[size], size), default=0)


def _indices(processes: Sequence[Process]) -> dict[int, int]:
    indices: dict[int, int] = {}
    for index, rank in enumerate(folding.world_ranks(processes)):
        if rank in indices:
            raise Error(f"rank {rank} appears twice, so these are not one look at one job; give each rank once")
        if rank is not None and rank >= 0:
            indices[rank] = index
    return indices


def _records(processes: Sequence[Process]) -> tuple[Sequence[Record], Sequence[Row]]:
    if not isinstance(processes, Folded):
        return list(map(Record, processes)), [PLAIN_ROW] * len(processes)
    outlines = {pattern: patterns.outline(pattern) for pattern in processes.distinct_patterns if pattern.peer_count}
    records = []
    ends: dict[str, End] = {}
    for index, sample in processes.samples.items():
        pattern, change = processes.patterns[index], processes.changes[index]
        if outline := outlines.get(pattern):
            outline = codec.replace(outline, change=change and folding.with_thread_ids(change, outline))
        records.append(Record(outline, pattern, ends) if outline else Record(sample))
    return [records[place] for place in processes.places], processes.table.rows


class Job:
    """The proof reads `records` and `rows`. Other code that goes through all ranks reads `samples`.

    `processes` are built when they are asked for, which is slow.
    """

    def __init__(self, processes: Sequence[Process]) -> None:
        self.source = processes
        distinct = folding.samples(processes)
        if len({process.job for process in distinct} - {None}) > 1:
            raise Error("these ranks belong to different jobs; give the ranks of one job")
        self.index_of = _indices(processes)
        self.samples: dict[int, Process] = self._by_rank(folding.each(processes, lambda sample: sample))
        records, rows = _records(processes)
        self.records = self._by_rank(records)
        self.distinct = [sample for sample in distinct if sample.world_rank in self.index_of]
        self.processes: Mapping[int, Process] = _OnDemand(self.index_of, self._process)
        self.size = max(_stated_size(processes), max(self.samples, default=-1) + 1)
        # Cray's launcher gives no size. The ranks that were read must then not pass for the whole job.
        self.is_size_known = any(process.world_size or process.communicators for process in distinct)
        if self.size - len(self.samples) > MAX_UNSEEN:
            raise Error(
                f"the job claims {self.size:,} ranks, of which only {len(self.samples):,} are here; "
                "the file or the ranks' memory is damaged, so take another look at the job"
            )
        self.rows = [PLAIN_ROW] * self.size  # By rank.
        for rank, index in self.index_of.items():
            self.rows[rank] = rows[index] or PLAIN_ROW
        # One object for each rank, however often it is named. That takes less memory, and is quicker to look up.
        self._everyone = sorted(self.index_of) if len(self.index_of) == self.size else []
        self.world: Ranges = ((0, self.size - 1, 1),)
        self.members: Mapping[int, list[Member]] = _OnDemand(self.index_of, self._members)
        self.communicators: list[GlobalCommunicator] = []
        # For each rank, in the order of its communicators. One of the rank alone is None; see `side`.
        self.sides: dict[int, tuple[Side | None, ...]] = {}
        # The ranks that have one record, and the same communicators.
        self.sorts: dict[tuple[Record, tuple[Side | None, ...]], list[int]] = {}
        self._rejoined = 0  # How often a context has come to mean another communicator.
        self._communicators: dict[object, GlobalCommunicator] = {}
        self._named: dict[object, tuple[list[int], dict[int, list[int]]]] = {}
        self._gates: dict[Ranges, Gate] = {}
        in_order = list(self.samples)
        if len({len(sample.readers) for sample in distinct}) > 1:
            # A rank that two readers have read links the ranks that either one has, so it goes first.
            in_order.sort(key=lambda rank: -len(self.samples[rank].readers))
        self._join_all(in_order)

    def _by_rank(self, values: Sequence[T]) -> dict[int, T]:
        if len(values) == len(self.index_of):
            return dict(zip(self.index_of, values))
        return dict(zip(self.index_of, map(values.__getitem__, self.index_of.values())))

    def _process(self, rank: int) -> Process:
        sample = self.samples[rank]
        return sample if sample.world_rank == rank else self.source[self.index_of[rank]]

    def _members(self, rank: int) -> list[Member]:
        return [Member(rank, place, self.side(rank, place)) for place in range(len(self.sides[rank]))]

    @property
    def has_ended(self) -> bool:
        """Whether none of the ranks that were found is alive."""
        return all(process.condition == "dead" for process in self.distinct)

    def ranks_where(self, test: Callable[[Process], object]) -> list[int]:
        """Those whose samples pass the test."""
        passing = {id(sample) for sample in self.distinct if test(sample)}
        return [rank for rank, sample in self.samples.items() if id(sample) in passing] if passing else []

    def named(self, ranks: list[int], name: Any) -> list[Any]:
        """`rank_named` for each of some ranks. The result must not be changed."""
        if not isinstance(name, int) or name < 0 or not ranks:
            return [name] * len(ranks)
        if len(ranks) == 1:
            return [self.rows[ranks[0]][int(name)]]
        key = (ranks[0], len(ranks))  # Several steps ask about the same ranks.
        if key not in self._named or self._named[key][0] != ranks:
            self._named[key] = ranks.copy(), {}
        by_name = self._named[key][1]
        if name not in by_name:
            by_name[name] = _integers.named(self.rows, self._everyone, ranks, name)
        return by_name[name]

    def side(self, rank: int, place: int) -> Side:
        """Every rank has an MPI_COMM_SELF and few use it, so that is joined only when it is asked for."""
        side = self.sides[rank][place]
        if side is None:
            side = self._side(self.records[rank].communicators[place], ((rank, rank, 1),), None)
            side.communicator.places[rank] = place
        return side

    def _sides_of(self, rank: int, groups: Sequence[Ranges]) -> tuple[Side | None, ...]:
        record = self.records[rank]
        if record.pattern is None:
            return tuple(self._side(comm, comm.group, comm.remote_group) for comm in record.communicators)
        found = []
        for comm in record.pattern.process.communicators or ():
            group, remote_group = (patterns.group_of(each, rank, groups) for each in (comm.group, comm.remote_group))
            is_alone = comm.group == patterns.ONLY_ITSELF and not comm.inter
            found.append(None if is_alone else self._side(comm, group, remote_group))
        return tuple(found)

    def _join_all(self, in_order: list[int]) -> None:
        all_groups: Iterable[Sequence[Ranges]] = itertools.repeat(())
        if isinstance(self.source, Folded):
            all_groups = map(self.source.table.groups.__getitem__, map(self.index_of.__getitem__, in_order))
        # For a record and the id of its groups: the sides, the ranks of that sort, and the `places` that they go in.
        known: dict[object, tuple[tuple[Side | None, ...], list[int], list[tuple[dict[int, int], int]]]] = {}
        for rank, record, groups in zip(in_order, map(self.records.__getitem__, in_order), all_groups):
            found = known.get((record, id(groups)))
            if found is None:
                rejoined, sides = self._rejoined, self._sides_of(rank, groups)
                entries = [(side.communicator.places, place) for place, side in enumerate(sides) if side]
                found = sides, self.sorts.setdefault((record, sides), []), entries
                if rejoined != self._rejoined:
                    known.clear()
                # An intercommunicator may have the rank alone on one side, which is not among its `groups`.
                elif record.pattern and not any(comm.inter for comm in record.communicators):
                    known[record, id(groups)] = found
            self.sides[rank], alike, entries = found
            alike.append(rank)
            for places, place in entries:
                places[rank] = place

    def _side(self, comm: Communicator, group: Ranges | None, remote_group: Ranges | None) -> Side:
        # Contexts repeat: the halves of a split have the same one. Their groups differ.
        groups: tuple[Ranges, ...] = (group,) if group else ()
        if comm.inter:
            groups = tuple(sorted((group, remote_group))) if group and remote_group else ()
        keys = [(context, groups) for context in (comm.context or comm.id, *comm.aliases)]
        communicator = next(filter(None, map(self._communicators.get, keys)), None)
        if communicator is None:
            is_plausible = all(ranks.count(group) <= self.size + MAX_UNSEEN for group in groups)
            communicator = GlobalCommunicator(self, groups if is_plausible else ())
            self.communicators.append(communicator)
        for key in keys:
            if self._communicators.setdefault(key, communicator) is not communicator:
                self._communicators[key] = communicator
                self._rejoined += 1
        peers = (remote_group if comm.inter else group) if communicator.groups else None
        return communicator.sides.get(peers) or communicator.sides.setdefault(peers, Side(communicator, peers))

    def any_of_group(self, group: Ranges | None) -> Gate:
        """A group that is not known stands for the whole job."""
        group = group or self.world
        if group not in self._gates:
            self._gates[group] = Gate(True, list(ranks.members(group)), group)
        return self._gates[group]

    @functools.cached_property
    def _ranks_by_process(self) -> dict[tuple[str | None, int | None], int]:
        identities = self._by_rank(list(zip(folding.hosts(self.source), folding.pids(self.source))))
        return {identity: rank for rank, identity in identities.items()}

    def rank_of_process(self, host: str | None, pid: int) -> int | None:
        return self._ranks_by_process.get((host, pid))


def all_of(members: Sequence[int]) -> Gate:
    return Gate(False, members, ranks.as_set(members))
