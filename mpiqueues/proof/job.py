"""A job's ranks, with each communicator joined to its counterparts on the other ranks."""

from __future__ import annotations

import functools
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..errors import Error
from ..model import Communicator, Process, Ranges, Traffic, ranks
from . import folding
from .graph import Gate

# The diagnosis lists every rank that was not seen. More than any real job has mean a damaged file.
MAX_UNSEEN = 2_000_000


class JointCommunicator:
    """One communicator, as all of its ranks have it."""

    def __init__(self, job: Job, groups: tuple[Ranges, ...]) -> None:
        self.job = job
        self.groups = groups  # Two for an intercommunicator; none if they are not known.
        self.places: dict[int, int] = {}  # Where it is among the communicators of each rank that was seen.
        self.seen: Mapping[int, Member] = {}

    def sample_at(self, rank: int) -> Communicator:
        """As the rank's sample has it."""
        return (self.job.samples[rank].communicators or ())[self.places[rank]]

    @functools.cached_property
    def samples(self) -> list[tuple[Process, Communicator]]:
        """Those of its ranks, each once."""
        samples = self.job.samples
        ranks_ = dict(zip(zip(map(id, map(samples.__getitem__, self.places)), self.places.values()), self.places))
        return [(samples[rank], self.sample_at(rank)) for rank in ranks_.values()]

    def without_twins(self) -> Iterator[Member]:
        leaders, met = self.job.leaders, set()
        for rank, place in self.places.items():
            key = (leaders.get(rank, rank), place)
            if key not in met:
                met.add(key)
                yield self.seen[rank]

    @functools.cached_property
    def world_ranks(self) -> list[int]:
        return [rank for group in self.groups for rank in ranks.members(group)]

    @functools.cached_property
    def is_wholly_seen(self) -> bool:
        return bool(self.groups) and all(map(self.places.__contains__, self.world_ranks))

    @functools.cached_property
    def is_numbered(self) -> bool:
        """Whether the tracker has counted its collectives on every rank that was seen."""
        return all(comm.collective_count is not None for _, comm in self.samples)

    @functools.cached_property
    def anyone(self) -> Gate:
        return Gate(True, self.world_ranks, tuple(triple for group in self.groups for triple in group))

    @property
    def sample(self) -> Communicator:
        """As one of its ranks has it, for its name."""
        return self.seen[next(iter(self.places))].comm


class Member:
    """One rank's end of a communicator."""

    __slots__ = ("comm", "joint", "peers", "place", "process", "rank")

    def __init__(self, rank: int, process: Process, place: int, joint: JointCommunicator) -> None:
        """`place` is the communicator's among those of the process."""
        self.rank, self.process, self.place, self.joint = rank, process, place, joint
        self.comm = comm = (process.communicators or ())[place]
        # The world ranks that it can send to, in the order of their ranks here.
        self.peers = (comm.remote_group if comm.inter else comm.group) if joint.groups else None


class Twins(NamedTuple):
    """The ranks that the rules cannot tell from an earlier one, which is their leader."""

    ranks: list[int]
    named: array[int]  # What `Job.named` gives for each, end to end.

    def column(self, place: int) -> Sequence[int]:
        """The rank that each names at this place."""
        return self.named[place :: len(self.named) // len(self.ranks)]


def _stated_size(processes: Sequence[Process]) -> int:
    """One rank's memory may be corrupt, so the size that most of them state counts."""
    sizes = Counter(filter(None, folding.each(processes, lambda process: process.world_size)))
    return max(sizes, key=lambda size: (sizes[size], size), default=0)


def _indices(processes: Sequence[Process]) -> dict[int, int]:
    indices: dict[int, int] = {}
    for index, rank in enumerate(folding.world_ranks(processes)):
        if rank in indices:
            raise Error(f"rank {rank} appears twice, so these are not one look at one job; give each rank once")
        if rank is not None and rank >= 0:
            indices[rank] = index
    return indices


class Job:
    """Code that goes through all ranks reads `samples`, since `processes` and `members` may have to be built."""

    def __init__(self, processes: Sequence[Process]) -> None:
        self.source = processes
        distinct = folding.samples(processes)
        if len({process.job for process in distinct} - {None}) > 1:
            raise Error("these ranks belong to different jobs; give the ranks of one job")
        self.index_of = _indices(processes)
        samples = folding.each(processes, lambda sample: sample)
        self.samples: dict[int, Process] = dict(zip(self.index_of, map(samples.__getitem__, self.index_of.values())))
        self.distinct = [sample for sample in distinct if sample.world_rank in self.index_of]
        self.processes: Mapping[int, Process] = self.samples
        self.size = max(_stated_size(processes), max(self.samples, default=-1) + 1)
        # Cray's launcher gives no size. The ranks that were read must then not pass for the whole job.
        self.is_size_known = any(process.world_size or process.communicators for process in distinct)
        if self.size - len(self.samples) > MAX_UNSEEN:
            raise Error(
                f"the job claims {self.size:,} ranks, of which only {len(self.samples):,} are here; "
                "the file or the ranks' memory is damaged, so take another look at the job"
            )
        self.world: Ranges = ((0, self.size - 1, 1),)
        self.members: Mapping[int, list[Member]] = {}
        self.communicators: list[JointCommunicator] = []
        self.rejoined = 0  # How often a context has come to mean another communicator.
        self._joints: dict[object, JointCommunicator] = {}
        self._gates: dict[Ranges, Gate] = {}
        in_order = list(self.samples)
        if len({len(sample.readers) for sample in distinct}) > 1:
            # A rank that two readers have read links the ranks that either one has, so it goes first.
            in_order.sort(key=lambda rank: -len(self.samples[rank].readers))
        self._join_all(in_order)

    @functools.cached_property
    def twins(self) -> Mapping[int, Twins]:
        """By their leaders; see twins.py."""
        return {}

    @functools.cached_property
    def leaders(self) -> Mapping[int, int]:
        """Each twin's."""
        return {}

    def named(self, rank: int) -> Sequence[int]:
        """Of a twin or its leader: itself and the ranks that it names, which correspond one by one."""
        return ()

    def ranks_where(self, test: Callable[[Process], object]) -> list[int]:
        """Those whose samples pass the test."""
        passing = {id(sample) for sample in self.distinct if test(sample)}
        return [rank for rank, sample in self.samples.items() if id(sample) in passing] if passing else []

    def _join_all(self, in_order: Iterable[int]) -> None:
        members: dict[int, list[Member]] = {}
        seen: dict[JointCommunicator, dict[int, Member]] = {}
        for rank in in_order:
            process, members[rank] = self.processes[rank], []
            for place, comm in enumerate(process.communicators or ()):
                joint = self._joint(comm, comm.group, comm.remote_group)
                member = Member(rank, process, place, joint)
                members[rank].append(member)
                joint.places[rank] = place
                seen.setdefault(joint, {})[rank] = member
        self.members = members
        for joint, its_members in seen.items():
            joint.seen = its_members

    def _new_joint(self, groups: tuple[Ranges, ...]) -> JointCommunicator:
        return JointCommunicator(self, groups)

    def _joint(self, comm: Communicator, group: Ranges | None, remote_group: Ranges | None) -> JointCommunicator:
        # Contexts repeat: the halves of a split have the same one. Their groups differ.
        groups: tuple[Ranges, ...] = (group,) if group else ()
        if comm.inter:
            groups = tuple(sorted((group, remote_group))) if group and remote_group else ()
        keys = [(context, groups) for context in (comm.context or comm.id, *comm.aliases)]
        joint = next(filter(None, map(self._joints.get, keys)), None)
        if joint is None:
            is_plausible = all(ranks.count(group) <= self.size + MAX_UNSEEN for group in groups)
            joint = self._new_joint(groups if is_plausible else ())
            self.communicators.append(joint)
        for key in keys:
            if self._joints.setdefault(key, joint) is not joint:
                self._joints[key] = joint
                self.rejoined += 1
        return joint

    def traffic(self, rank: int, place: int) -> dict[int | None, Traffic]:
        """By world rank, that of a rank's communicator at this place."""
        member = self.members[rank][place]
        return {ranks.member(member.peers or (), traffic.peer): traffic for traffic in member.comm.traffic or ()}

    def destinations(self, rank: int, place: int) -> Iterable[int | None]:
        """The world ranks to which it has sent there."""
        return [peer for peer, traffic in self.traffic(rank, place).items() if traffic.sent]

    def any_of_group(self, group: Ranges | None) -> Gate:
        """A group that is not known stands for the whole job."""
        group = group or self.world
        if group not in self._gates:
            self._gates[group] = Gate(True, list(ranks.members(group)), group)
        return self._gates[group]

    def member_with_handle(self, rank: int, handle: int | None) -> Member | None:
        found = (m for m in self.members[rank] if m.comm.handle == handle and m.comm.kind == "communicator")
        return None if handle is None else next(found, None)

    @functools.cached_property
    def _ranks_by_process(self) -> dict[tuple[str | None, int | None], int]:
        return {(process.host, process.pid): rank for rank, process in self.processes.items()}

    def rank_of_process(self, host: str | None, pid: int) -> int | None:
        return self._ranks_by_process.get((host, pid))


def all_of(members: Sequence[int]) -> Gate:
    return Gate(False, members, ranks.as_set(members))
