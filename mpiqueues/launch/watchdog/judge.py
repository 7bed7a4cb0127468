"""Decide from a series of looks how long a job has been deadlocked or stalled, and whether ending it loses work."""

from __future__ import annotations

from ...diagnosis import report_on
from ...explain import standstills
from ...explain.analysis import Analysis, analyse
from ...model import Process, Snapshot, stacks
from ...proof import evidence, folding
from ...proof.series import Series

# A rank that sleeps on a timer may be between two writes, so it must have been idle for at least this long.
SLEEPER_SECONDS = 15.0
WAITS_FOR_CHILD = ("wait4", "waitid")


def _shows_its_progress(process: Process) -> bool:
    """Without counters, a busy rank can look the same each time."""
    if process.condition == "dead" or process.phase == "finalized":
        return True
    # One-sided calls and file I/O may move none of the MPI's counters.
    if evidence.has_counters(process) and (process.tracked or not process.hidden_requests):
        return True
    return process.change is not None and (process.change.same_call or process.change.slept)


def _may_be_at_work(process: Process) -> bool:
    """For a rank that is not proved stuck. One that cannot be seen may be writing its results."""
    change = process.change
    if process.condition in ("dead", "stopped", "traced"):
        return False
    if change is None or change.progressed or change.computed or process.condition == "uninterruptible":
        return True
    return any(thread.sleep and thread.sleep.name in WAITS_FOR_CHILD for thread in process.threads)


def _sleeps_on_a_timer(process: Process) -> bool:
    outside = (thread for thread in process.threads if not thread.call and not stacks.is_mpis_own(thread))
    return any(thread.sleep and thread.sleep.timed for thread in outside)


def _at_work(analysis: Analysis) -> list[int]:
    job = analysis.job
    writing = job.ranks_where(lambda process: process.change and process.change.moved_data)
    return sorted({*job.ranks_where(_may_be_at_work), *analysis.unseen}.difference(analysis.stuck).union(writing))


def _is_suspended(look: Snapshot) -> bool:
    conditions = {process.condition for process in folding.samples(look.processes)}
    return conditions - {"dead"} == {"stopped"}


class Judge:
    """Each look is the second of one pair and the first of the next. Times are on one monotonic clock."""

    def __init__(self) -> None:
        self.report = Snapshot()
        self._series = Series()
        self._stuck_since: dict[int, float] = {}
        self._quiet_since: float | None = None
        self._certain_since: float | None = None
        self._still_since: float | None = None  # Outside MPI.
        self._worked_until = 0.0
        self._seen_blocked = self.is_suspended = self._has_sleeper = self.is_confirmed = False
        self.deadlocked_for = self.stalled_for = 0.0
        self.surely_stalled_for = 0.0  # The part of that in which no rank's progress could have been missed.
        self.at_work: list[int] = []  # Beside a deadlock, the ranks that may still compute, write or communicate.
        self._idle_for = 0.0  # Since there were any.

    def take(self, look: Snapshot, began: float, ended: float) -> None:
        previous_end = self._series.ended
        compared = self._series.add(look, began, ended)
        analysis = analyse(compared.processes)
        self.report = report_on(compared, analysis)
        # One pair of looks never ends a job: the proof must hold again at the next look.
        self.is_confirmed = not self._stuck_since.keys().isdisjoint(analysis.stuck)
        self._stuck_since = {rank: self._stuck_since.get(rank, previous_end) for rank in analysis.stuck}
        self.deadlocked_for = began - min(self._stuck_since.values(), default=began)

        self.at_work = _at_work(analysis)
        self._worked_until = ended if self.at_work else self._worked_until
        self._idle_for = began - self._worked_until
        self._has_sleeper = not analysis.stuck.issuperset(analysis.job.ranks_where(_sleeps_on_a_timer))

        samples = folding.samples(self.report.processes)
        changes = [process.change for process in samples if process.change]
        was_suspended, self.is_suspended = self.is_suspended, _is_suspended(look)
        if not changes or any(change.progressed for change in changes) or was_suspended or self.is_suspended:
            self._quiet_since, self._seen_blocked = None, False
        else:
            self._quiet_since = self._quiet_since or previous_end
            self._seen_blocked |= bool(analysis.blocked)  # A rank that polls is not in MPI at every look.
        is_certain = self._quiet_since and not analysis.unseen and all(map(_shows_its_progress, samples))
        self._certain_since = (self._certain_since or previous_end) if is_certain else None
        self.stalled_for = began - self._quiet_since if self._quiet_since and self._seen_blocked else 0.0
        self.surely_stalled_for = began - self._certain_since if self._certain_since and self.stalled_for else 0.0
        is_still = self._quiet_since and standstills.is_surely_still(analysis.job)
        self._still_since = (self._still_since or previous_end) if is_still else None
        if self._still_since:
            self.stalled_for = max(self.stalled_for, began - self._still_since)
            self.surely_stalled_for = max(self.surely_stalled_for, began - self._still_since)

    def is_idle_for(self, seconds: float) -> bool:
        """Whether no rank has computed, written or communicated for so long."""
        return not self.at_work and self._idle_for >= max(seconds, SLEEPER_SECONDS if self._has_sleeper else 0)
