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


class CallSite(NamedTuple):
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
    was_freed: bool  # Its request was, while active. That is no error, since MPI allows it.


class Unwaited(NamedTuple):
    """Requests that were complete from the start. They share a handle, so the line may be one of several."""

    calls: tuple[CallSite, ...]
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
    sender: CallSite
    receiver: CallSite
    sent: str  # The predefined types at the first byte where they differ.
    received: str
    offset: int
    tag: int | None = None
    comm: Communicator | None = None  # None for a one-sided call, which gives the types of both ends.


class ChangedBuffer(NamedTuple):
    send: CallSite
    completion: CallSite


class SharedBuffer(NamedTuple):
    active: CallSite
    later: CallSite
    writes: tuple[bool, bool]

    @property
    def awaits_reply(self) -> bool:
        """A send from where the reply to it will go is safe in practice, if the reply cannot come sooner."""
        return self.active.function == "MPI_Irecv" and self.later.function in ("MPI_Send", "MPI_Rsend", "MPI_Ssend")


class Leak(NamedTuple):
    maker: CallSite
    number: int


class Race(NamedTuple):
    receive: CallSite
    taken: CallSite
    other: CallSite


class Unsafe(NamedTuple):
    """Calls that would each wait for the next, had MPI not buffered a send, or let a collective return early."""

    is_buffered: bool
    cycle: tuple[CallSite, ...]


class Unchecked(NamedTuple):
    """No error, but a rank's end of a communicator that could not be compared with the others, or not in full."""

    rank: int
    comm: Communicator
    reason: Literal["miscounted", "unpaired"]


Fault = Union[
    Unreceived,
    Unfinished,
    Unwaited,
    Mismatch,
    LateMismatch,
    HeldLock,
    NotFinalized,
    TypeMismatch,
    ChangedBuffer,
    SharedBuffer,
    Leak,
    Race,
    Unsafe,
    Unchecked,
]
