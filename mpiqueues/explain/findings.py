"""What the diagnosis can find, as values. mpiqueues/report/wording/findings.py says each in English."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from ..model import Collective, Envelope, Operation, SystemCall
from ..proof.blockages import Awaited, Obstacle
from ..proof.collectives import CollectiveInstance, Divergence, Round
from ..proof.job import GlobalCommunicator, Member
from ..proof.ledger import Stray


@dataclass
class Finding:
    ranks: Sequence[int]
    culprits: Sequence[int] = field(default=(), init=False)
    is_symptom: bool = field(default=False, init=False)  # Another finding names the fault behind it.

    def blaming(self, culprits: Sequence[int]) -> Finding:
        self.culprits = culprits
        return self


@dataclass
class NearMiss(Finding):
    """A message that a stuck receive would have taken, but for one part of its envelope."""

    difference: Literal["tag", "communicator", "order", "source", "destination"]
    receive: Awaited
    stray: Stray


@dataclass
class UnstartedRequest(Finding):
    """A persistent request that would complete a stuck operation, had it been started."""

    awaited: Awaited
    owner: Member
    request: Operation


@dataclass
class SentToNobody(Finding):
    """A send to MPI_PROC_NULL, with the tag for which a peer waits."""

    receive: Awaited
    sender: Member
    envelope: Envelope


@dataclass
class Diverged(Finding):
    divergence: Divergence


@dataclass
class DifferentCollectives(Finding):
    """Without the tracker's history. One instance alone stands for arguments that differ unseen."""

    communicator: GlobalCommunicator | None
    instances: Sequence[CollectiveInstance]


@dataclass
class OtherCommunicator(Finding):
    """Ranks that a collective lacks have made the same call on another communicator."""

    instance: CollectiveInstance
    other: GlobalCommunicator
    others: Sequence[int]
    call: Collective | None  # Theirs, if the tracker saw it.


@dataclass
class MissingFromCollective(Finding):
    instance: CollectiveInstance
    parting: tuple[int, Round] | None = None


@dataclass
class SkippedExchange(Finding):
    """Ranks went on to a collective, or to MPI_Finalize, while their peers still wait for their messages."""

    instance: CollectiveInstance
    skippers: Sequence[int]
    waiters: Sequence[int]


@dataclass
class Finalized(Finding):
    waiters: Sequence[int]


@dataclass
class Dead(Finding):
    waiters: Sequence[int]


@dataclass
class Cycle(Finding):
    path: Sequence[int]


@dataclass
class UnsafeSend(Finding):
    send: Operation


@dataclass
class FileLock(Finding):
    holder: int
    waiters: Sequence[int]
    system_call: SystemCall


@dataclass
class WindowLock(Finding):
    holders: Sequence[int]
    waiters: Sequence[int]
    obstacle: Obstacle  # The first waiter's.


@dataclass
class WindowEpoch(Finding):
    """Ranks that have not called MPI_Win_post or MPI_Win_complete for those that wait."""

    absent: Sequence[int]
    waiters: Sequence[int]
    obstacle: Obstacle


@dataclass
class Straggler(Finding):
    waiters: Sequence[int]


@dataclass
class Stopped(Finding):
    pass


@dataclass
class TransferStalled(Finding):
    """Of the two `ranks`, the first waits for the message."""

    message: Awaited
    seconds: float


@dataclass
class LikelyDeadlock(Finding):
    pass
