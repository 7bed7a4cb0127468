"""The errors that a check can find, as values. mpiqueues/report/wording/check.py says each in English."""

from __future__ import annotations

from typing import Literal, NamedTuple, Union

from ...model import Collective, Communicator, Frame, Wild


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


class Unchecked(NamedTuple):
    """No error, but a rank's end of a communicator that could not be compared with the others, or not in full."""

    rank: int
    comm: Communicator
    reason: Literal["miscounted", "unpaired"]


Mistake = Union[Unreceived, Unfinished, Unwaited, Mismatch, LateMismatch, HeldLock, NotFinalized]
Fault = Union[Mistake, FreedReceive, Unchecked]
