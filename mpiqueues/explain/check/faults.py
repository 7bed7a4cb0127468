"""The errors and the notes that a check can give, as values. mpiqueues/report/wording/check.py says each in English."""

from __future__ import annotations

from typing import Literal, NamedTuple, Union

from ...model import Collective, Communicator, Frame, Wild

KINDS = (
    "unreceived-message",
    "unfinished-request",
    "collective-mismatch",
    "type-mismatch",
    "buffer-misuse",
    "window-lock",
    "missing-finalize",
    "freed-receive",
    "handle-leak",
    "wildcard-race",
    "unsafe-send",
    "unsafe-collective",
)


class Party(NamedTuple):
    """A call that has a part in a fault."""

    rank: int
    function: str
    site: Frame | None


class Unreceived(NamedTuple):
    rank: int  # The sender.
    site: Frame | None
    comm: Communicator
    destination: int
    tag: int | None
    number: int


class Unfinished(NamedTuple):
    rank: int
    site: Frame | None
    comm: Communicator
    what: str  # "send", "receive", "message" for one that a matched probe took, or a collective's function.
    peer: Wild | None
    tag: Wild


class FreedReceive(NamedTuple):
    """No error, since MPI allows it: the request of an active receive was freed."""

    receive: Unfinished


class Unwaited(NamedTuple):
    """Requests that were complete from the start. They share a handle, so the line may be one of several."""

    rank: int
    calls: tuple[tuple[str, Frame | None], ...]
    number: int


class Mismatch(NamedTuple):
    """The first collective at which the ranks of a communicator differed."""

    comm: Communicator
    sequence: int
    calls: dict[int, Collective | None]  # By rank. None for one that never made a call with that number.
    sides: list[list[int]]


class LateMismatch(NamedTuple):
    """The ranks' collectives differed somewhere among those that their journals had no room to list."""

    comm: Communicator
    first: int
    last: int
    sides: list[list[int]]


class HeldLock(NamedTuple):
    rank: int
    site: Frame | None
    comm: Communicator
    target: int | None  # None for all.


class NotFinalized(NamedTuple):
    rank: int


class TypeMismatch(NamedTuple):
    sender: Party
    receiver: Party
    sent: str  # The predefined types at the first byte where they differ.
    received: str
    offset: int
    tag: int | None = None
    comm: Communicator | None = None  # None for a one-sided call, which gives the types of both ends.


class ChangedBuffer(NamedTuple):
    send: Party
    completion: Party


class SharedBuffer(NamedTuple):
    active: Party
    later: Party
    writes: tuple[bool, bool]

    @property
    def awaits_reply(self) -> bool:
        """A send from where the reply to it will go is safe in practice, if the reply cannot come sooner."""
        return self.active.function == "MPI_Irecv" and self.later.function in ("MPI_Send", "MPI_Rsend", "MPI_Ssend")


class Leak(NamedTuple):
    maker: Party
    number: int


class Race(NamedTuple):
    receive: Party
    taken: Party
    other: Party


class Unsafe(NamedTuple):
    """Calls that would each wait for the next, had MPI not buffered a send, or let a collective return early."""

    is_buffered: bool
    cycle: tuple[Party, ...]


class Unchecked(NamedTuple):
    """No error, but a rank's end of a communicator that could not be compared with the others, or not in full."""

    rank: int
    comm: Communicator
    reason: Literal["miscounted", "unpaired"]


Mistake = Union[
    Unreceived,
    Unfinished,
    Unwaited,
    Mismatch,
    LateMismatch,
    HeldLock,
    NotFinalized,
    FreedReceive,
    TypeMismatch,
    ChangedBuffer,
    SharedBuffer,
    Leak,
    Race,
    Unsafe,
]
Fault = Union[Mistake, Unchecked]
