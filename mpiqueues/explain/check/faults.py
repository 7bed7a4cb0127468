"""The errors that a check can find, as values. mpiqueues/report/wording/check.py says each in English."""

from __future__ import annotations

from typing import NamedTuple, Union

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
    was_freed: bool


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


class HeldLock(NamedTuple):
    rank: int
    site: Frame | None
    comm: Communicator
    target: int | None  # None for all.


class NotFinalized(NamedTuple):
    rank: int


class Uncounted(NamedTuple):
    """No error, but a rank of whose messages on a communicator nothing can be said."""

    rank: int
    comm: Communicator


Fault = Union[Unreceived, Unfinished, Unwaited, Mismatch, HeldLock, NotFinalized, Uncounted]
