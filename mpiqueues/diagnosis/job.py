"""A job's ranks, with each communicator joined to its counterparts on the other ranks."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Sequence

from .. import ranks
from ..errors import Error
from ..model import Communicator, Process, Ranges
from .graph import Gate

# The diagnosis lists every rank that was not seen. More than any real job has mean a damaged file.
MAX_UNSEEN = 2_000_000


class JointCommunicator:
    """One communicator, as all of its ranks have it."""

    def __init__(self, groups: tuple[Ranges, ...]) -> None:
        self.groups = groups  # Two for an intercommunicator; none if they are not known.
        self.seen: dict[int, Member] = {}

    @functools.cached_property
    def world_ranks(self) -> list[int]:
        return [rank for group in self.groups for rank in ranks.members(group)]

    @functools.cached_property
    def is_wholly_seen(self) -> bool:
        return bool(self.groups) and all(rank in self.seen for rank in self.world_ranks)

    @functools.cached_property
    def is_numbered(self) -> bool:
        """Whether the tracker has counted its collectives on every rank that was seen."""
        return all(member.comm.collective_count is not None for member in self.seen.values())

    @functools.cached_property
    def anyone(self) -> Gate:
        return Gate(True, self.world_ranks, tuple(triple for group in self.groups for triple in group))

    @property
    def sample(self) -> Communicator:
        """As one of its ranks has it, for its name."""
        return next(iter(self.seen.values())).comm


class Member:
    """One rank's end of a communicator."""

    __slots__ = ("comm", "joint", "peers", "process", "rank")

    def __init__(self, rank: int, process: Process, comm: Communicator, joint: JointCommunicator) -> None:
        self.rank, self.process, self.comm, self.joint = rank, process, comm, joint
        # The world ranks that it can send to, in the order of their ranks here.
        self.peers = (comm.remote_group if comm.inter else comm.group) if joint.groups else None


def _stated_size(processes: Sequence[Process]) -> int:
    """One rank's memory may be corrupt, so the size that most of them state counts."""
    sizes = Counter(process.world_size for process in processes if process.world_size)
    return max(sizes, key=lambda size: (sizes[size], size), default=0)


class Job:
    def __init__(self, processes: Sequence[Process]) -> None:
        if len({process.job for process in processes} - {None}) > 1:
            raise Error("these ranks belong to different jobs; give the ranks of one job")
        self.processes: dict[int, Process] = {}
        for process in processes:
            rank = process.world_rank
            if rank in self.processes:
                raise Error(f"rank {rank} appears twice, so these are not one look at one job; give each rank once")
            if rank is not None and rank >= 0:
                self.processes[rank] = process
        self.size = max(_stated_size(processes), max(self.processes, default=-1) + 1)
        # Cray's launcher gives no size. The ranks that were read must then not pass for the whole job.
        self.is_size_known = any(process.world_size or process.communicators for process in processes)
        if self.size - len(self.processes) > MAX_UNSEEN:
            raise Error(
                f"the job claims {self.size:,} ranks, of which only {len(self.processes):,} are here; "
                "the file or the ranks' memory is damaged, so take another look at the job"
            )
        self.world: Ranges = ((0, self.size - 1, 1),)
        self.members: dict[int, list[Member]] = {}
        self.communicators: list[JointCommunicator] = []
        self._joints: dict[object, JointCommunicator] = {}
        self._gates: dict[Ranges, Gate] = {}
        # A rank that two readers have read links the ranks that either one has, so it goes first.
        for rank, process in sorted(self.processes.items(), key=lambda entry: -len(entry[1].readers)):
            self.members[rank] = [self._join(rank, process, comm) for comm in process.communicators or ()]

    def _join(self, rank: int, process: Process, comm: Communicator) -> Member:
        # Contexts repeat: the halves of a split have the same one. Their groups differ.
        groups: tuple[Ranges, ...] = (comm.group,) if comm.group else ()
        if comm.inter:
            groups = tuple(sorted((comm.group, comm.remote_group))) if comm.group and comm.remote_group else ()
        keys = [(context, groups) for context in (comm.context or comm.id, *comm.aliases)]
        joint = next(filter(None, map(self._joints.get, keys)), None)
        if joint is None:
            is_plausible = all(ranks.count(group) <= self.size + MAX_UNSEEN for group in groups)
            joint = JointCommunicator(groups if is_plausible else ())
            self.communicators.append(joint)
        for key in keys:
            self._joints[key] = joint
        member = joint.seen[rank] = Member(rank, process, comm, joint)
        return member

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
