"""What the diagnosis can find, as values. mpiqueues/report/wording/findings.py says each in English."""

from __future__ import annotations

import enum
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple

from ..model import Abnormal, Collective, Envelope, Operation, SystemCall
from ..proof.blockages import Awaited, Obstacle
from ..proof.collectives import CollectiveInstance, Divergence, Round
from ..proof.job import GlobalCommunicator, Member
from ..proof.ledger import Stray


class Evidence(enum.IntEnum):
    """What a finding rests on, weakest first."""

    SHAPE = enum.auto()  # That of the graph.
    STANDSTILL = enum.auto()  # A rank or a message has not moved.
    BUFFERING = enum.auto()  # A send that an MPI might have buffered.
    ABSENCE = enum.auto()  # Ranks are not in a call.
    DEPARTURE = enum.auto()  # Ranks have gone on to a later stage.
    CALLS = enum.auto()  # The calls that ranks stand in cannot match.
    END = enum.auto()  # A rank will never communicate again.
    HOLDING = enum.auto()  # A lock or an epoch is held.
    HISTORY = enum.auto()  # The tracker saw the calls differ.
    ARGUMENTS = enum.auto()  # The same call, but for one argument.
    MESSAGE = enum.auto()  # One that nearly matches.
    MATCHES = enum.auto()  # The tracker saw the wrong message taken.
    FLOW = enum.auto()  # An exception, a signal or an exit under way.


@dataclass
class Finding:
    evidence: ClassVar[Evidence]

    ranks: Sequence[int]
    culprits: Sequence[int] = field(default=(), init=False)
    is_symptom: bool = field(default=False, init=False)  # Another finding names the fault behind it.
    unexplained: int = field(default=0, init=False)  # How many things that were seen speak against it.
    rival: int = field(default=0, init=False)  # Tells apart the findings of one family for one set of ranks.

    @property
    def repaired(self) -> Collection[int]:
        """The ranks that could go on if it were put right."""
        return self.ranks

    @property
    def family(self) -> object:
        """What it shares with the findings that are repaired together with it."""
        return type(self)

    @property
    def support(self) -> int:
        """How many ranks agree with it."""
        return 0

    def blaming(self, culprits: Sequence[int]) -> Finding:
        self.culprits = culprits
        return self

    def as_symptom(self) -> Finding:
        self.is_symptom, self.culprits = True, ()
        return self


@dataclass
class AbnormalFlow(Finding):
    evidence = Evidence.FLOW
    flow: Abnormal  # The first rank's.


@dataclass
class WildcardRace(Finding):
    """One receive took two messages of one sender, while a third rank's was left, and that rank still waits."""

    evidence = Evidence.MATCHES
    receiver: Member
    taken: Envelope
    passed_over: int


class Almost(Finding):
    """What nearly completes a stuck send or receive."""

    evidence = Evidence.MESSAGE

    @property
    def family(self) -> object:
        return Almost


@dataclass
class NearMiss(Almost):
    """A message that a stuck receive would have taken, but for one part of its envelope."""

    difference: Literal["tag", "communicator", "order", "source", "destination"]
    receive: Awaited
    stray: Stray

    @property
    def repaired(self) -> Collection[int]:
        return [self.receive.member.rank]


@dataclass
class UnstartedRequest(Almost):
    """A persistent request that would complete a stuck operation, had it been started."""

    awaited: Awaited
    owner: Member
    request: Operation


@dataclass
class SentToNobody(Almost):
    """A send to MPI_PROC_NULL, with the tag for which a peer waits."""

    receive: Awaited
    sender: Member
    envelope: Envelope


@dataclass
class Diverged(Finding):
    evidence = Evidence.HISTORY
    divergence: Divergence


@dataclass
class DifferentCollectives(Finding):
    """Without the tracker's history. One instance alone stands for arguments that differ unseen."""

    evidence = Evidence.CALLS
    communicator: GlobalCommunicator | None
    instances: Sequence[CollectiveInstance]


class Miscount(NamedTuple):
    sender: int
    receiver: int
    sent: int
    expected: int


@dataclass
class LeftBehind(Finding):
    """Ranks are still in a vector collective, which the others have left or never entered."""

    evidence = Evidence.ARGUMENTS
    instance: CollectiveInstance
    step: Awaited | None  # A message of it that the first rank waits for.
    miscounts: Sequence[Miscount]  # In bytes, if the tracker saw them.


@dataclass
class OtherCommunicator(Finding):
    """Ranks that a collective lacks have made the same call on another communicator."""

    evidence = Evidence.ARGUMENTS
    instance: CollectiveInstance
    other: GlobalCommunicator
    others: Sequence[int]
    call: Collective | None  # Theirs, if the tracker saw it.


@dataclass
class MissingFromCollective(Finding):
    evidence = Evidence.ABSENCE
    instance: CollectiveInstance
    parting: tuple[int, Round] | None = None

    @property
    def repaired(self) -> Collection[int]:
        return self.instance.inside

    @property
    def support(self) -> int:
        return len(self.instance.inside)


@dataclass
class SkippedExchange(Finding):
    """Ranks went on to a collective, or to MPI_Finalize, while their peers still wait for their messages."""

    evidence = Evidence.DEPARTURE
    instance: CollectiveInstance
    skippers: Sequence[int]
    waiters: Sequence[int]

    @property
    def repaired(self) -> Collection[int]:
        return [*self.instance.inside, *self.waiters]

    @property
    def support(self) -> int:
        return len(self.instance.inside)


@dataclass
class AwaitedInVain(Finding):
    """Its `ranks` will not do what the `waiters` need."""

    waiters: Sequence[int]

    @property
    def repaired(self) -> Collection[int]:
        return [*self.ranks, *self.waiters]


class Finalized(AwaitedInVain):
    evidence = Evidence.DEPARTURE

    @property
    def support(self) -> int:
        """It is a plainer cause than the collective from which such a rank is missing."""
        return sys.maxsize


class Dead(AwaitedInVain):
    evidence = Evidence.END


@dataclass
class Cycle(Finding):
    evidence = Evidence.SHAPE
    path: Sequence[int]


@dataclass
class UnsafeSend(Finding):
    evidence = Evidence.BUFFERING
    send: Operation


@dataclass
class FileLock(Finding):
    evidence = Evidence.HOLDING
    holder: int
    waiters: Sequence[int]
    system_call: SystemCall


class OnWindow(Finding):
    evidence = Evidence.HOLDING
    waiters: Sequence[int]

    @property
    def repaired(self) -> Collection[int]:
        return self.waiters

    @property
    def family(self) -> object:
        return OnWindow


@dataclass
class WindowLock(OnWindow):
    holders: Sequence[int]
    waiters: Sequence[int]
    obstacle: Obstacle  # The first waiter's.


@dataclass
class WindowEpoch(OnWindow):
    """Ranks that have not called MPI_Win_post or MPI_Win_complete for those that wait."""

    absent: Sequence[int]
    waiters: Sequence[int]
    obstacle: Obstacle


@dataclass
class Straggler(Finding):
    evidence = Evidence.STANDSTILL
    waiters: Sequence[int]


@dataclass
class Stopped(Finding):
    evidence = Evidence.STANDSTILL


@dataclass
class LikelyDeadlock(Finding):
    evidence = Evidence.SHAPE

    @property
    def support(self) -> int:
        """Less than a cycle that was seen."""
        return -1
