"""A series of rounds of looks. A round counts only if it began after the last one had ended everywhere."""

from __future__ import annotations

from .. import codec
from ..model import Snapshot
from . import change, folding


class Series:
    """Compares each round with the one before it. Times are seconds on any one clock."""

    def __init__(self) -> None:
        self.latest = Snapshot()
        self.began = self.ended = 0.0

    def add(self, snapshot: Snapshot, began: float, ended: float) -> Snapshot:
        """Returns the snapshot with each rank's `change`. Rounds that overlap prove nothing, and get none."""
        if began >= self.ended:
            processes = change.compare(
                self.latest.processes, snapshot.processes, began - self.ended, began - self.began
            )
            snapshot = codec.replace(snapshot, processes=folding.as_processes(processes))
        self.latest, self.began, self.ended = snapshot, began, ended
        return snapshot
