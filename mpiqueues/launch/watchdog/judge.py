"""Decide from a series of looks how long a job has been deadlocked or stalled."""

from __future__ import annotations

from ...diagnosis import report_on
from ...model import Diagnosis, Process, Snapshot
from ...proof import evidence, folding
from ...proof.series import Series


def _shows_its_progress(process: Process) -> bool:
    """Without counters, a busy rank can look the same each time."""
    if process.condition == "dead" or process.phase == "finalized":
        return True
    # One-sided calls and file I/O may move none of the MPI's counters.
    if evidence.has_counters(process) and (process.tracked or not process.hidden_requests):
        return True
    return process.change is not None and (process.change.same_call or process.change.slept)


class Judge:
    """Each look is the second of one pair and the first of the next. Times are on one monotonic clock."""

    def __init__(self) -> None:
        self.report = Snapshot()
        self._series = Series()
        self._stuck_since: dict[int, float] = {}
        self._quiet_since: float | None = None
        self._certain_since: float | None = None
        self._seen_blocked = self.is_confirmed = False
        self.deadlocked_for = self.stalled_for = 0.0
        self.surely_stalled_for = 0.0  # The part of that in which no rank's progress could have been missed.

    def take(self, look: Snapshot, began: float, ended: float) -> None:
        previous_end = self._series.ended
        self.report = report_on(self._series.add(look, began, ended))
        diagnosis = self.report.diagnosis or Diagnosis("unknown")
        # One pair of looks never ends a job: the proof must hold again at the next look.
        self.is_confirmed = not self._stuck_since.keys().isdisjoint(diagnosis.stuck)
        self._stuck_since = {rank: self._stuck_since.get(rank, previous_end) for rank in diagnosis.stuck}
        self.deadlocked_for = began - min(self._stuck_since.values(), default=began)

        samples = folding.samples(self.report.processes)
        changes = [process.change for process in samples if process.change]
        if not changes or any(change.progressed for change in changes):
            self._quiet_since, self._seen_blocked = None, False
        else:
            self._quiet_since = self._quiet_since or previous_end
            self._seen_blocked |= bool(diagnosis.waits)  # A rank that polls is not in MPI at every look.
        is_certain = self._quiet_since and not diagnosis.unseen and all(map(_shows_its_progress, samples))
        self._certain_since = (self._certain_since or previous_end) if is_certain else None
        self.stalled_for = began - self._quiet_since if self._quiet_since and self._seen_blocked else 0.0
        self.surely_stalled_for = began - self._certain_since if self._certain_since and self.stalled_for else 0.0
