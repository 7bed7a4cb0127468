"""What the proof has found about each blocked rank."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ..base.frozen import replace
from ..model import Call, Collective, Lock, Operation, Process, QueueName, SystemCall, columns
from ..model.calls import Kind
from . import blocked_calls, folding
from .blocked_calls import BlockedCall, Pending
from .collectives import CollectiveInstance
from .doubts import DoubtKind
from .graph import Needs
from .job import Job, Member, Side


class Awaited(NamedTuple):
    """A send or a receive that a call may be waiting for."""

    member: Member
    queue: QueueName
    operation: Operation


class AwaitedCollective(NamedTuple):
    """A collective that the tracker saw a call wait for."""

    place: int  # Of its communicator.
    collective: Collective
    instance: CollectiveInstance


class Obstacle(NamedTuple):
    """A step that another rank has yet to take on a window."""

    member: Member  # Of the rank that waits.
    rank: int
    step: Literal["unlock", "post", "complete"]
    is_certain: bool  # Whether MPI forbids the call to return before that.
    target: int | None = None  # Whose part of the window is locked.
    lock: Lock | None = None

    @property
    def is_seen(self) -> bool:
        """False for a lock that was asked for, and may not have been taken."""
        return self.lock is None or self.lock.acquired


class Cohort:
    """The ranks that have one record, and whose call is on the same communicators."""

    def __init__(self, job: Job, blocked: BlockedCall, sides: Iterable[Side], ranks: list[int]) -> None:
        self.job, self.blocked, self.ranks = job, blocked, ranks
        self.sides = dict(zip(blocked.places, sides))
        self.collectives: list[AwaitedCollective] = []
        self.has_unknown_part = False  # It also waits for a collective that not all ranks have counted.
        self.instance: CollectiveInstance | None = None
        self.attended: list[CollectiveInstance] = []  # Each collective that it waits in.


@dataclass(eq=False, repr=False)
class Blockage:
    """One blocked rank. Its properties build the whole rank, so code that goes through all reads `cohort.blocked`."""

    rank: int
    cohort: Cohort
    instance: CollectiveInstance | None
    doubt: DoubtKind | None  # Why nothing is proved.
    is_guess: bool = False  # Its wait could not be seen, so its apparent needs are what it might need.
    idle: Sequence[Pending] = ()  # The messages with no match on its way.
    system_call: SystemCall | None = None  # For a rank that waits outside MPI.
    obstacles: list[Obstacle] | None = None  # For a one-sided call whose window is known.

    @property
    def kind(self) -> Kind:
        return self.cohort.blocked.kind

    def awaited(self, pending: Pending) -> Awaited:
        """With this rank's own numbers."""
        member = self.cohort.job.members[self.rank][pending.place]
        (operation,) = columns.take(member.comm.queue(pending.queue) or (), [pending.position])
        return Awaited(member, pending.queue, operation)

    @property
    def process(self) -> Process:
        return self.cohort.job.processes[self.rank]

    @property
    def call(self) -> Call:
        return blocked_calls.current_call(self.process) or Call()

    @property
    def messages(self) -> list[Awaited]:
        return list(map(self.awaited, self.cohort.blocked.messages))

    @property
    def message_count(self) -> int:
        return self.cohort.blocked.message_count

    @property
    def steps(self) -> list[Awaited]:
        return list(map(self.awaited, self.cohort.blocked.steps))

    @property
    def idle_messages(self) -> list[Awaited]:
        return list(map(self.awaited, self.idle))


class Blocked(Mapping[int, Blockage]):
    """Some blocked ranks. Those of which the rules say the same share a sample, which differs only in its `rank`."""

    def __init__(self, samples: dict[int, Blockage], apparent: Needs) -> None:
        self.samples = samples
        self.apparent = apparent  # What each needs, for the explanation; nothing if it needs only time.
        self._revise = functools.cache(replace)

    def __getitem__(self, rank: int) -> Blockage:
        return replace(self.samples[rank], rank=rank)

    def __contains__(self, rank: object) -> bool:
        return rank in self.samples

    def __iter__(self) -> Iterator[int]:
        return iter(self.samples)

    def __len__(self) -> int:
        return len(self.samples)

    @functools.cached_property
    def sorts(self) -> dict[Blockage, list[int]]:
        """The ranks of each sample."""
        return folding.by_key(self.samples.values(), self.samples)

    def ranks_where(self, test: Callable[[Blockage], object]) -> list[int]:
        """Those whose samples pass the test."""
        passing = set(filter(test, self.sorts))
        return (
            list(itertools.compress(self.samples, map(passing.__contains__, self.samples.values()))) if passing else []
        )

    def needs_of(self, ranks: Iterable[int]) -> Needs:
        """The apparent needs of those that have any."""
        return {rank: needs for rank in ranks if (needs := self.apparent[rank])}

    def among(self, ranks: Sequence[int]) -> Blocked:
        return Blocked({rank: self.samples[rank] for rank in ranks}, {rank: self.apparent[rank] for rank in ranks})

    def revise(self, rank: int, **changes: object) -> None:
        self.samples[rank] = self._revise(self.samples[rank], **changes)
        vars(self).pop("sorts", None)
