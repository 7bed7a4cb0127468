"""The stories of locks and epochs on windows."""

from __future__ import annotations

from ...explain.findings import WindowEpoch, WindowLock
from ...model import ranks
from ...proof.blockages import Obstacle
from ...proof.job import Job
from . import phrases
from .phrases import Story, at, with_verb


def awaited(obstacle: Obstacle, whom: str | None) -> str:
    """Completes "MPI_Win_lock waits ..."."""
    window = phrases.communicator(obstacle.member.comm)
    if obstacle.lock:
        return f"for {whom or 'another rank'} to unlock {window}"
    return f"for {whom or 'other ranks'} to call MPI_Win_{obstacle.step} on {window}"


def lock(job: Job, finding: WindowLock) -> Story:
    obstacle, holders = finding.obstacle, finding.holders
    assert obstacle.lock is not None
    verbs = ("holds", "hold") if obstacle.is_seen else ("seems to hold", "seem to hold")
    locks = "the window lock" if len(holders) == 1 else "the window locks"
    headline = f"{with_verb(holders, *verbs)} {locks} for which {with_verb(finding.waiters, 'waits', 'wait')}"
    if holders == finding.waiters:
        headline = f"{ranks.phrase(holders)} each {verbs[1]} a window lock, and wait for another's"
    kind = "an exclusive" if obstacle.lock.exclusive else "a shared"
    took = f"rank {obstacle.rank} {'took' if obstacle.is_seen else 'asked for'} {kind} lock{at(obstacle.lock.site)}"
    part = f"rank {obstacle.target}'s part of {phrases.communicator(obstacle.member.comm)}"
    others = [rank for rank in holders if rank != obstacle.rank]
    clue = f"{took} on {part}, and has not unlocked it{phrases.likewise(others)}"
    message = f"{clue}; {phrases.where_are(job, holders)}"
    return Story("window-lock", message, headline, [clue], [obstacle.lock.site])


def epoch(job: Job, finding: WindowEpoch) -> Story:
    absent, waiting = with_verb(finding.absent, "has", "have"), with_verb(finding.waiters, "waits", "wait")
    headline = f"{absent} not called the MPI_Win_{finding.obstacle.step} for which {waiting}"
    if finding.absent == finding.waiters and finding.obstacle.step == "post":
        headline = f"{with_verb(finding.absent, 'calls', 'call')} MPI_Win_start before MPI_Win_post"
    window = phrases.communicator(finding.obstacle.member.comm)
    return Story("window-epoch", f"{headline}, on {window}: {phrases.where_are(job, finding.absent)}", headline)
