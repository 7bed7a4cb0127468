"""The ways in which a proof can fall short. mpiqueues/report/wording/limits.py says each in English."""

from __future__ import annotations

import enum
from collections.abc import Iterable


class DoubtKind(enum.Enum):
    # What was read.
    NO_QUEUES = "no-queues"
    TORN = "read-in-part"
    # It is still in the same call.
    ONE_LOOK = "one-look"
    MAY_HAVE_RETURNED = "may-have-returned"
    POLLING = "polling"
    # The call waits for this operation.
    UNSEEN_WAIT = "unseen-wait"
    MAY_BUFFER = "may-buffer"
    MAY_RETURN = "may-return"
    LAZY_LOCK = "lazy-lock"
    OUTSIDE_MPI = "outside-mpi"
    # The call is waiting, not working.
    NOT_RUN = "not-run"
    MAY_BE_WORKING = "may-be-working"
    CALLBACK = "callback"
    # Nothing that could match is on its way.
    UNDER_WAY = "under-way"
    UNCOUNTED = "uncounted"
    FORGOTTEN = "forgotten"
    CONNECTION_FAILED = "connection-failed"
    # No other thread can act.
    THREADS = "other-threads"
    TIMER = "timer"

    __hash__ = object.__hash__  # An enum's own is written in Python, and there is a doubt to look up for each wait.


def first_doubt(doubts: Iterable[DoubtKind | None]) -> DoubtKind | None:
    return next(filter(None, doubts), None)
