"""A job whose ranks came folded. A rank's process and members are built only if something asks for them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from ..model import Process, Ranges, Traffic
from . import folding
from .folding import Folded, patterns
from .folding.forms import Pattern
from .job import Job, JointCommunicator, Member, Twins
from .twins import find as find_twins

T = TypeVar("T")
Joints = tuple["JointCommunicator | None", ...]  # A rank's, in order; None for one of the rank alone.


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


class FoldedJob(Job):
    def __init__(self, folded: Folded) -> None:
        self.folded = folded
        self.joints: dict[int, Joints] = {}
        self._named_counts = {
            each: max(patterns.named_ranks(each.process), default=0) + 1 for each in {*folded.patterns}
        }
        super().__init__(folded)
        self.processes = _OnDemand(self.index_of, self._process)
        self.members = _OnDemand(self.index_of, self._members)

    def _process(self, rank: int) -> Process:
        index = self.index_of[rank]
        process: Process = self.folded.samples.get(index) or self.folded[index]
        return process

    def _new_joint(self, groups: tuple[Ranges, ...]) -> JointCommunicator:
        joint = JointCommunicator(self, groups)
        joint.seen = _OnDemand(joint.places, lambda rank: self.members[rank][joint.places[rank]])
        return joint

    def _joints_of(self, index: int) -> Joints:
        rank, pattern = self.folded.ranks[index], self.folded.patterns[index]
        found: list[JointCommunicator | None] = []
        for comm in pattern.process.communicators or ():
            group, remote_group = comm.group, comm.remote_group
            if pattern.peer_count:
                group, remote_group = (patterns.group_of(g, rank.row[0], rank.groups) for g in (group, remote_group))
            is_alone = pattern.peer_count and comm.group == patterns.ONLY_ITSELF and not comm.inter
            found.append(None if is_alone else self._joint(comm, group, remote_group))
        return tuple(found)

    def _join_all(self, in_order: Iterable[int]) -> None:
        ranks, all_patterns = self.folded.ranks, self.folded.patterns
        # An intercommunicator may have the rank alone on one side, so its group is not among the rank's `groups`.
        bridging = {each for each in self._named_counts if any(c.inter for c in each.process.communicators or ())}
        known: dict[tuple[Pattern, int], Joints] = {}
        for rank in in_order:
            index = self.index_of[rank]
            key = (all_patterns[index], id(ranks[index].groups))
            joints = known.get(key)
            if joints is None:
                rejoined = self.rejoined
                joints = self._joints_of(index)
                if rejoined != self.rejoined:
                    known.clear()
                elif key[0] not in bridging:
                    known[key] = joints
            self.joints[rank] = joints
            for place, joint in enumerate(joints):
                if joint:
                    joint.places[rank] = place

    def _members(self, rank: int) -> list[Member]:
        process, members = self.processes[rank], []
        for place, (comm, joint) in enumerate(zip(process.communicators or (), self.joints[rank])):
            if joint is None:
                joint = self._joint(comm, comm.group, comm.remote_group)
                joint.places[rank] = place
            members.append(Member(rank, process, place, joint))
        return members

    def named(self, rank: int) -> Sequence[int]:
        index = self.index_of[rank]
        return self.folded.ranks[index].row[: self._named_counts[self.folded.patterns[index]]]

    def _traffic_in_pattern(self, rank: int, place: int) -> tuple[Traffic, ...] | None:
        """None unless its peers are given by the places of their world ranks."""
        pattern = self.folded.patterns[self.index_of[rank]]
        comm = (pattern.process.communicators or ())[place]
        has_places = pattern.peer_count and (comm.remote_group if comm.inter else comm.group)
        return tuple(traffic for traffic in comm.traffic or () if traffic.peer >= 0) if has_places else None

    def traffic(self, rank: int, place: int) -> dict[int | None, Traffic]:
        in_pattern, own = self._traffic_in_pattern(rank, place), self.folded.ranks[self.index_of[rank]]
        if in_pattern is None:
            return super().traffic(rank, place)
        return {own.row[each.peer]: patterns.with_counters(each, own.pattern, own.row) for each in in_pattern}

    def destinations(self, rank: int, place: int) -> Iterable[int | None]:
        in_pattern, row = self._traffic_in_pattern(rank, place), self.folded.ranks[self.index_of[rank]].row
        if in_pattern is None:
            return super().destinations(rank, place)
        return [row[traffic.peer] for traffic in in_pattern if traffic.sent]

    @functools.cached_property
    def _ranks_by_process(self) -> dict[tuple[str | None, int | None], int]:
        ranks = self.folded.ranks
        return {(ranks[index].host, ranks[index].pid): rank for rank, index in self.index_of.items()}

    @functools.cached_property
    def _found_twins(self) -> tuple[dict[int, int], dict[int, Twins]]:
        return find_twins(self, self.folded, self.joints)

    @functools.cached_property
    def leaders(self) -> Mapping[int, int]:
        return self._found_twins[0]

    @functools.cached_property
    def twins(self) -> Mapping[int, Twins]:
        return self._found_twins[1]


def job_of(processes: Sequence[Process]) -> Job:
    return FoldedJob(processes) if isinstance(processes, folding.Folded) else Job(processes)
