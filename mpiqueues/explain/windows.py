"""Findings about one-sided calls: locks that are not given back, and epochs that are not matched."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from ..proof.blockages import Blocked, Obstacle
from .findings import WindowEpoch, WindowLock

MAX_FINDINGS = 5


def findings(blocked: Blocked, likely: Collection[int]) -> Iterator[WindowLock | WindowEpoch]:
    """A rank that is merely late to post or to complete is a straggler like any other."""
    alike: dict[object, list[Obstacle]] = {}
    for rank in blocked.ranks_where(lambda blockage: blockage.obstacles):
        for obstacle in blocked[rank].obstacles or ():
            if obstacle.lock:
                alike.setdefault((obstacle.member.communicator, obstacle.is_seen, obstacle.lock.site), []).append(
                    obstacle
                )
            elif rank in likely and (obstacle.rank in likely or obstacle.rank not in blocked):
                alike.setdefault((obstacle.member.communicator, obstacle.step), []).append(obstacle)
    for obstacles in list(alike.values())[:MAX_FINDINGS]:
        waiters = sorted({obstacle.member.rank for obstacle in obstacles})
        awaited = sorted({obstacle.rank for obstacle in obstacles})
        # One that is itself held up on a window is only a link in the chain.
        culprits = [rank for rank in awaited if rank not in blocked or not blocked[rank].obstacles]
        arguments = (sorted({*waiters, *awaited}), awaited, waiters, obstacles[0])
        finding = WindowLock(*arguments) if obstacles[0].lock else WindowEpoch(*arguments)
        finding.culprits = culprits
        yield finding
