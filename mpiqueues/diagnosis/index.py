"""A job's ranks, with each communicator joined to its counterparts on the other ranks."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Sequence

from .. import ranks
from ..errors import Error
from ..model import Communicator, Process, Ranges
from .graph import Gate


class Shared:
    """One communicator, as all its ranks have it."""

    def __init__(self, groups: tuple[Ranges, ...]) -> None:
        self.groups = groups  # Two for an intercommunicator; none if they are not known.
        self.views: dict[int, View] = {}

    @functools.cached_property
    def members(self) -> list[int]:
        return [rank for group in self.groups for rank in ranks.members(group)]


class View:
    """One rank's communicator."""

    __slots__ = ("comm", "peers", "process", "rank", "shared")

    def __init__(self, rank: int, process: Process, comm: Communicator, shared: Shared) -> None:
        self.rank, self.process, self.comm, self.shared = rank, process, comm, shared
        self.peers = comm.remote_group if comm.inter else comm.group


class Index:
    def __init__(self, processes: Sequence[Process]) -> None:
        self.processes: dict[int, Process] = {}
        self.views: dict[int, list[View]] = {}
        self._gates: dict[Ranges, Gate] = {}
        communicators: dict[object, Shared] = {}
        for process in processes:
            rank = process.world_rank
            if rank is None or rank < 0:
                continue
            if rank in self.processes:
                raise Error(f"rank {rank} appears twice, so these are not one look at one job; give each rank once")
            self.processes[rank] = process
            views = self.views[rank] = []
            for comm in process.communicators or ():
                # Names and ids repeat: the halves of a split have both in common. Their groups differ.
                groups: tuple[Ranges, ...] = (comm.group,) if comm.group else ()
                if comm.inter:
                    groups = tuple(sorted((comm.group, comm.remote_group))) if comm.group and comm.remote_group else ()
                key = (process.source, comm.context or comm.id, groups)
                shared = communicators.get(key)
                if shared is None:
                    shared = communicators[key] = Shared(groups)
                view = shared.views[rank] = View(rank, process, comm, shared)
                views.append(view)
        if len({process.job for process in processes} - {None}) > 1:
            raise Error("these ranks belong to different jobs; give the ranks of one job")
        self.communicators = list(communicators.values())
        # One rank's memory may be corrupt, so the size that most of them state counts.
        sizes = Counter(process.world_size for process in processes if process.world_size)
        stated = max(sizes, key=lambda size: (sizes[size], size), default=0)
        self.size = max(stated, max(self.processes, default=-1) + 1)
        self.world: Ranges = ((0, self.size - 1, 1),)

    def any_member(self, group: Ranges) -> Gate:
        if group not in self._gates:
            self._gates[group] = Gate(True, list(ranks.members(group)), group)
        return self._gates[group]


def all_of(members: Sequence[int]) -> Gate:
    return Gate(False, members, ranks.as_set(members))
