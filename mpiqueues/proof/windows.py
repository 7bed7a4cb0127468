"""Whom a one-sided call waits for: the holder of a lock, or a rank that has yet to post or to complete."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from .. import codec
from ..model import Activity, Lock, Partner, Process, ranks
from .blockages import Obstacle
from .blocked_calls import BlockedCall
from .doubts import DoubtKind
from .job import GlobalCommunicator, Job, Member
from .needs import Need
from .records import rank_named

MAX_HOLDERS = 16  # For each lock that is wanted. It waits for all of them, so any few are enough for a proof.
NO_DEALINGS = Partner()
# These cannot return until the operations have taken effect at the target, and keep the lock afterwards.
FLUSHES = ("MPI_Win_flush", "MPI_Win_flush_all")


def _window_call(process: Process, handle: int | None = None) -> Activity | None:
    """Its one thread's call, if that is on a window, or on the one given."""
    if len(process.activities) != 1:
        return None
    activity = process.activities[0]
    is_on_it = activity.window is not None and handle in (None, activity.window)
    return activity if is_on_it and not activity.untracked else None


def _is_aimed_at(activity: Activity, peer: int | None) -> bool:
    """`peer` is None for the lock on all ranks, which any call on the window may be the one to take."""
    return peer is None or activity.target in (peer, None)


class Window:
    """The locks and epochs of one window, on all the ranks whose own are known."""

    def __init__(self, communicator: GlobalCommunicator) -> None:
        self.communicator = communicator
        self.partners: dict[int, dict[int | None, Partner]] = {}
        # By target and by whether it is exclusive. A target of None stands for all.
        self._held: dict[tuple[int | None, bool], list[tuple[int, Lock]]] = {}
        for rank in communicator.places:
            if (partners := communicator.sample_at(rank).partners) is not None:
                row = communicator.job.rows[rank]
                self.partners[rank] = {rank_named(row, partner.world_peer): partner for partner in partners}
                self._add_locks(rank)
        for holders in self._held.values():
            holders.sort(key=lambda holder: not holder[1].acquired)

    def _add_locks(self, rank: int) -> None:
        """A rank that has asked for a lock seems to hold it, unless it is still in a call that may wait for it."""
        call = _window_call(self.communicator.job.records[rank].process, self.communicator.sample_at(rank).handle)
        for peer, partner in self.partners[rank].items():
            lock = partner.lock
            if (
                lock
                and not lock.releasing
                and (lock.acquired or not call or not _is_aimed_at(call, partner.world_peer))
            ):
                self._held.setdefault((peer, lock.exclusive), []).append((rank, lock))

    def holders(self, target: int | None, wanted: Lock) -> Iterator[tuple[int | None, int, Lock]]:
        """The target, the holder and the lock, of those that conflict with the one wanted."""
        if target is None:
            keys = [key for key in self._held if key[1]]
        else:
            keys = [(target, True), (target, False), (None, False)] if wanted.exclusive else [(target, True)]
        for key in keys:
            for rank, lock in self._held.get(key, ()):
                yield target if key[0] is None else key[0], rank, lock


def _locks_in_the_way(window: Window, member: Member, call: Activity) -> Iterator[Obstacle]:
    for peer, partner in window.partners[member.rank].items():
        wanted = partner.lock
        if wanted is None or wanted.acquired or call.target not in (peer, None):
            continue
        # MPI_Win_unlock is not among these: it may have had the lock and given it back, and only await a reply.
        needs_it = (call.function in FLUSHES and wanted.accessed) or (
            call.function == "MPI_Win_lock" and peer == member.rank
        )
        others = (holder for holder in window.holders(peer, wanted) if holder[1] != member.rank)
        for target, rank, lock in itertools.islice(others, MAX_HOLDERS):
            yield Obstacle(member, rank, "unlock", needs_it, target, lock)


def _epochs_in_the_way(window: Window, member: Member, call: Activity) -> Iterator[Obstacle]:
    """A rank's k-th MPI_Win_start for a target matches that target's k-th MPI_Win_post for it."""
    own = window.partners[member.rank]
    if call.function == "MPI_Win_post":
        return
    for peer in ranks.members(call.targets or ()) if call.target is None else [call.target]:
        if peer not in own or peer not in window.partners:
            continue
        theirs = window.partners[peer].get(member.rank, NO_DEALINGS)
        if call.function == "MPI_Win_wait" and theirs.completes < own[peer].posts:
            yield Obstacle(member, peer, "complete", True)
        elif call.function != "MPI_Win_wait" and theirs.posts < own[peer].starts:
            yield Obstacle(member, peer, "post", False)


class Windows:
    """It lasts for one diagnosis."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._windows: dict[GlobalCommunicator, Window] = {}

    def _window(self, communicator: GlobalCommunicator) -> Window:
        if communicator not in self._windows:
            self._windows[communicator] = Window(communicator)
        return self._windows[communicator]

    def obstacles(self, blocked: BlockedCall, rank: int) -> list[Obstacle] | None:
        """None if the call's window, or its locks and epochs, are not known."""
        call = _window_call(blocked.process)
        if call is None or call.function.removesuffix("_c") != (blocked.call.function or "").removesuffix("_c"):
            return None
        call = codec.replace(call, target=rank_named(self._job.rows[rank], call.target))
        for place, comm in enumerate(blocked.record.communicators):
            if comm.handle != call.window or comm.partners is None or comm.freed:
                continue
            member = Member(rank, place, self._job.side(rank, place))
            if member.communicator.groups:
                window = self._window(member.communicator)
                found = [*_locks_in_the_way(window, member, call), *_epochs_in_the_way(window, member, call)]
                return [obstacle for obstacle in found if obstacle.is_seen] or found
        return None

    def apparent_needs(self, blocked: BlockedCall, rank: int, obstacles: list[Obstacle]) -> list[int]:
        """With nothing in its way, a call may still need its target to enter the MPI."""
        if obstacles:
            return list(dict.fromkeys(obstacle.rank for obstacle in obstacles))
        target = rank_named(self._job.rows[rank], blocked.process.activities[0].target)
        record = self._job.records.get(target)
        return [] if target is None or (record and record.process.call and not record.process.condition) else [target]


def need(obstacle: Obstacle) -> Need:
    if not obstacle.is_seen:
        return Need(obstacle.rank, DoubtKind.LAZY_LOCK, False)
    if obstacle.is_certain:
        return Need(obstacle.rank, None, True)
    # An MPI may let this call return anyway, perhaps with any rank's help.
    return Need(obstacle.member.communicator.anyone, DoubtKind.MAY_RETURN, False)
