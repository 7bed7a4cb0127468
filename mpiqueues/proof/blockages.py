"""What the proof has found about each blocked rank."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from ..model import Call, Collective, Lock, Operation, Process, QueueName, SystemCall, columns
from . import blocked_calls
from .blocked_calls import BlockedCall, Pending
from .collectives import CollectiveInstance
from .doubts import DoubtKind
from .graph import Node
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

    def __init__(self, job: Job, blocked: BlockedCall, sides: Iterable[Side]) -> None:
        self.job, self.blocked = job, blocked
        self.sides = dict(zip(blocked.places, sides))
        self.ranks: list[int] = []
        self.collectives: list[AwaitedCollective] = []
        self.has_unknown_part = False  # It also waits for a collective that not all ranks have counted.
        self.instance: CollectiveInstance | None = None
        self.attended: list[CollectiveInstance] = []  # Each collective that it waits in.


class Judgement(NamedTuple):
    """What the rules say of a cohort's ranks whose peers stand alike. Its nodes may be names; see `records.Peer`."""

    proved: Sequence[Node]
    doubt: DoubtKind | None
    apparent: Sequence[Node]
    is_guess: bool = False
    idle: Sequence[Pending] = ()


class Blockage:
    """One blocked rank. Its properties build the whole rank, so code that goes through all reads `cohort.blocked`."""

    __slots__ = (
        "apparent",
        "cohort",
        "doubt",
        "idle",
        "instance",
        "is_guess",
        "kind",
        "obstacles",
        "proved",
        "rank",
        "system_call",
    )  # fmt: skip

    def __init__(
        self, rank: int, cohort: Cohort, judgement: Judgement, proved: Sequence[Node], apparent: Sequence[Node]
    ) -> None:
        self.rank, self.cohort = rank, cohort
        self.kind, self.instance = cohort.blocked.kind, cohort.instance
        self.proved = proved  # A rank can go on once all of its needs can.
        self.doubt = judgement.doubt  # Why nothing is proved.
        self.apparent = apparent  # For the explanation; empty if it needs only time.
        self.is_guess = judgement.is_guess  # Its wait could not be seen, so `apparent` is what it might need.
        self.idle = judgement.idle  # The messages with no match on its way.
        self.system_call: SystemCall | None = None  # For a rank that waits outside MPI.
        self.obstacles: list[Obstacle] | None = None  # For a one-sided call whose window is known.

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
