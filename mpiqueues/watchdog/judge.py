"""Decide from a series of looks how long a job has been deadlocked or stalled."""

from __future__ import annotations

from .. import codec
from ..diagnosis import change, report_on
from ..model import Diagnosis, Snapshot


class Judge:
    """Each look is the second of one pair and the first of the next. Times are on one monotonic clock."""

    def __init__(self) -> None:
        self.report = Snapshot()
        self._previous, self._previous_end = Snapshot(), 0.0
        self._stuck_since: dict[int, float] = {}
        self._quiet_since: float | None = None
        self._seen_blocked = False
        self.deadlocked_for = self.stalled_for = 0.0

    @property
    def can_see_progress(self) -> bool:
        """Without counters on every rank, a busy job can look the same each time."""
        diagnosis = self.report.diagnosis
        return bool(diagnosis and not diagnosis.unseen) and all(
            p.source in ("openmpi", "tracker") or p.tracked or p.condition == "dead" or p.phase == "finalized"
            for p in self.report.processes
        )

    def take(self, look: Snapshot, began: float, ended: float) -> None:
        processes = change.compare(self._previous.processes, look.processes, began - self._previous_end)
        self.report = report_on(codec.replace(look, processes=tuple(processes)))
        diagnosis = self.report.diagnosis or Diagnosis("unknown")
        self._stuck_since = {rank: self._stuck_since.get(rank, self._previous_end) for rank in diagnosis.stuck}
        self.deadlocked_for = began - min(self._stuck_since.values(), default=began)

        changes = [process.change for process in processes if process.change]
        if not changes or any(each.progressed for each in changes):
            self._quiet_since, self._seen_blocked = None, False
        else:
            self._quiet_since = self._quiet_since or self._previous_end
            self._seen_blocked |= bool(diagnosis.waits)  # A rank that polls is not in MPI at every look.
        self.stalled_for = began - self._quiet_since if self._quiet_since and self._seen_blocked else 0.0
        self._previous, self._previous_end = look, ended
