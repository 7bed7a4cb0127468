"""The watchdog's loop: stand guard, look now and then, and report or end the job as the looks warrant."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from ... import codec
from ...collect.cluster.engine import Settings
from ...collect.collectors import CORE_SECONDS
from ...diagnosis import report_on
from ...errors import Error
from ...explain import failures
from ...model import Occasion, Process, Snapshot, ranks
from ...proof import folding
from ...readers.options import Options
from . import child, first_failure
from .heartbeat import Heartbeat
from .judge import Judge
from .reporter import Reporter
from .watched_job import WatchedJob

DEADLOCKED, STALLED, FOUND_ERRORS = 3, 5, 6
SHORTEST_PERIOD = 0.5
FIRST_LOOK = 2.0  # So that even a job that dies young has been seen.
LOOKS_PER_TIMEOUT = 4
REST_PER_LOOK = 250  # Between looks at a healthy job, rest this many times what a look cost.
HELD_SECONDS = 0.3  # After a rank is held, for the others to reach their waits, or to fail alike.
AFTERMATH_SECONDS = 1.0  # After one has gone, for word of any that went before it, or of a signal to the whole job.
LAST_WORD_SECONDS = 0.5  # After the launcher has failed, for the other nodes to say why.


class Limits(NamedTuple):
    timeout: float
    stall_timeout: float | None = None
    heartbeat: str | None = None
    cores: str | None = None

    @property
    def shortest(self) -> float:
        return self.timeout if self.stall_timeout is None else min(self.timeout, self.stall_timeout)

    def longest_hold(self, settings: Settings) -> float:
        """For a dying rank: time for a look that is under way, one more, and the variables or cores."""
        return 3 * settings.seconds + (CORE_SECONDS if self.cores else 0)


def _is_unreadable(process: Process) -> bool:
    return process.condition in ("forbidden", None) and not process.threads and process.communicators is None


class Watch:
    def __init__(self, launcher: child.Child, limits: Limits, settings: Settings, reporter: Reporter) -> None:
        self._launcher, self._limits, self._reporter = launcher, limits, reporter
        self._job = WatchedJob(launcher.pid, settings, Options(spare_progress=True), launcher.wake)
        self._judge = Judge()
        self._heartbeat = None
        if limits.heartbeat:
            self._heartbeat = Heartbeat(limits.heartbeat, launcher.clock.now, limits.shortest / LOOKS_PER_TIMEOUT)
        self._stall_reported = self._deadlock_reported = False
        self._cost = 0.0
        self._last, self._last_time = Snapshot(), 0.0  # The latest report that had stacks and no dead rank.
        self._failed_job: object = None  # The `identity` of one whose failure has been reported.
        self._failure: Snapshot | None = None
        self._termination = threading.Lock()  # Whichever thread takes it reports on SIGTERM.
        self._began = launcher.clock.now()
        launcher.on_late_report = self._report_termination

    @property
    def _has_failed(self) -> bool:
        return self._failure is not None and self._failed_job == self._job.identity

    def _report(self, occasion: str, goes_on: bool = True) -> None:
        snapshot, heartbeat = self._judge.report, self._heartbeat
        if heartbeat and heartbeat.silent_for >= self._limits.shortest:
            silence = Occasion("heartbeat", round(heartbeat.silent_for, 3), heartbeat.path)
            snapshot = report_on(codec.replace(snapshot, occasion=silence))
        with heartbeat.ignoring() if heartbeat and goes_on else contextlib.nullcontext():
            launcher = self._launcher.pid if goes_on else None
            # The report of a failure says more than that of the hang which follows from it.
            self._reporter.report(occasion, snapshot, self._job.scopes, launcher, saves=not self._has_failed)

    def _look(self) -> None:
        """Whatever goes wrong with a look, the job must go on."""
        now = self._launcher.clock.now
        began, key = now(), self._job.key
        try:
            look = self._job.look()
            if key != self._job.key:
                self._judge = Judge()
            self._judge.take(look, began, now())
        except Exception as error:
            self._judge = Judge()
            self._reporter.note(f"cannot look at the job: {error}")
            return
        self._cost = now() - began  # Unlike our own CPU time, this covers the other nodes' collectors.
        samples = folding.samples(look.processes)
        if first_failure.has_stacks(look) and not any(map(first_failure.is_abnormal, self._job.alarms())):
            self._last, self._last_time = self._judge.report, time.time()
        if any(process.alone for process in samples) and self._judge.report.diagnosis:
            self._reporter.warn(self._judge.report.diagnosis.findings[0].message)
        unread = (p.unknown.get("communicators") for p in samples if _is_unreadable(p))
        self._reporter.note(*(f"a deadlock may go unnoticed: {text}" for text in (*look.problems, *unread)))

    def _snapshot(self) -> None:
        time.sleep(SHORTEST_PERIOD)
        self._look()
        if self._judge.report.processes:
            self._report("the job now, as asked")
        else:  # An empty report must not replace an earlier one.
            self._reporter.nothing_to_report()

    def _save_cores(self, only: list[int]) -> None:
        try:
            if self._limits.cores:
                self._job.save_cores(self._limits.cores, only)
                self._reporter.say(f"saved cores in {self._limits.cores}")
        except (Error, OSError) as error:
            self._reporter.say(str(error))

    def _end(self, occasion: str, status: int) -> int:
        self._report(occasion, goes_on=False)
        self._save_cores([])
        for problem in self._job.end():
            self._reporter.warn(problem)
        return status

    def _report_termination(self) -> None:
        """From the last look. The thread that relays signals calls this too, in case a look is holding us up."""
        with self._reporter.lock:
            if not self._last.processes or self._has_failed or not self._termination.acquire(blocking=False):
                return
            ran, age = self._launcher.clock.now() - self._began, time.time() - self._last_time
            occasion = Occasion("signal", round(ran, 1), "SIGTERM", round(age, 1))
            self._reporter.report("SIGTERM has come", report_on(codec.replace(self._last, occasion=occasion)))

    def _on_termination(self, ranks_are_going: bool) -> None:
        if not ranks_are_going:
            self._look()
        self._launcher.let_signal_pass()
        self._report_termination()

    def _linger(self, seconds: float) -> None:
        """Take in alarms for so long, or until the launcher has ended and no node has more to say."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if not self._job.listen():
                if self._launcher.status is not None:
                    return
                time.sleep(min(left, 0.02))

    def _report_failure(self) -> None:
        """Report the first failure, and then let any rank that is held die."""
        is_held = any(alarm.process.condition != "dead" for alarm in self._job.alarms())
        identity, fresh = self._job.identity, Snapshot()
        try:
            self._linger(HELD_SECONDS if is_held else 0)
            news, source = self._job.news(), first_failure.source_for(self._job.alarms())
            with contextlib.suppress(Error, OSError):
                fresh = self._job.look(source) if self._launcher.status is None else fresh
            self._linger(0 if is_held else AFTERMATH_SECONDS)
            if self._launcher.is_interrupted and not is_held:
                return
            news = self._job.news() if self._job.identity == identity else news
            self._failed_job = identity
            assembled = first_failure.assemble(news, fresh, self._last, self._last_time, self._launcher.status)
            self._failure = report_on(assembled)
            self._reporter.report("a rank has failed", self._failure, self._job.scopes if is_held else None)
            if held := failures.one_of_each_sort(self._failure.processes):
                self._save_cores(held)
            if held[1:]:  # The launcher takes its exit status from the first to go.
                self._job.release(held[:1])
                self._linger(HELD_SECONDS)
        except Exception as error:
            self._failed_job, self._failure = identity, Snapshot()
            self._reporter.warn(f"a rank has failed, and no report could be made: {error}")
        finally:
            self._job.release()

    def _has_new_failure(self) -> bool:
        alarms = [] if self._has_failed else list(filter(first_failure.is_abnormal, self._job.alarms()))
        return any(alarm.process.condition != "dead" or not self._launcher.is_interrupted for alarm in alarms)

    def _wait(self, seconds: float) -> str | None:
        """Stand guard until the next look is due, or until something calls for the loop."""
        deadline = time.monotonic() + seconds
        while True:
            try:
                patience = self._job.stand_guard()
            except Exception:  # The job must go on. The next look meets the same trouble, and tells of it.
                patience = seconds
            if self._has_new_failure():
                self._report_failure()
            left = deadline - time.monotonic()
            event = self._launcher.wait(min(left, patience))
            if event not in (None, child.WOKEN) or left <= 0:
                return None if event == child.WOKEN else event

    def _pause(self) -> float:
        """Until the next look."""
        timeout, shortest = self._limits.timeout, self._limits.shortest
        period: float = shortest / LOOKS_PER_TIMEOUT
        if 0 < self._judge.deadlocked_for < timeout:
            period = min(period, timeout - self._judge.deadlocked_for)
        elif self._judge.report.diagnosis and self._judge.report.diagnosis.verdict == "running":
            period = max(period, min(shortest, REST_PER_LOOK * self._cost))
        if self._heartbeat and self._heartbeat.silent_for < shortest:
            period = min(period, shortest - self._heartbeat.silent_for + SHORTEST_PERIOD)
        if not self._last.processes:
            period = min(period, max(FIRST_LOOK, self._launcher.clock.now() - self._began))
        return max(period, SHORTEST_PERIOD)

    def _note_blindness(self) -> None:
        """Hardware counters take three looks to show that a call has not returned."""
        changes = (process.change for process in folding.samples(self._judge.report.processes))
        if any(change and change.looks > 2 for change in changes):
            self._reporter.warn(
                "--stall-timeout cannot tell this job's progress from a stall, so it will not end it; add --track"
            )

    def _silence(self) -> float:
        """For how long the heartbeat has been missing, while the job could have given it."""
        if self._heartbeat and (self._job.is_queued or self._judge.is_suspended):
            self._heartbeat.restart()
        return self._heartbeat.silent_for if self._heartbeat else 0.0

    def _act(self) -> int | None:
        judge, timeout, stall_timeout = self._judge, self._limits.timeout, self._limits.stall_timeout
        if judge.is_confirmed and judge.deadlocked_for >= timeout:
            if judge.is_idle_for(timeout):
                return self._end(f"the job has been deadlocked for {judge.deadlocked_for:.0f} s; ending it", DEADLOCKED)
            if not self._deadlock_reported:
                self._deadlock_reported = True
                others = ranks.phrase(judge.at_work) if judge.at_work else "other ranks"
                self._report(f"the job is deadlocked, but {others} may still be at work; it will be ended after that")
        silence = self._silence()
        stalled_for = max(judge.stalled_for, silence)
        self._stall_reported &= stalled_for >= timeout
        if not stalled_for:
            return None
        quiet = f"no rank has been seen to communicate for {judge.stalled_for:.0f} s"
        if silence > judge.surely_stalled_for and silence >= self._limits.shortest:
            quiet = f"{self._limits.heartbeat} has not changed for {silence:.0f} s"
        awaits_timeout = judge.deadlocked_for and not self._deadlock_reported
        if stall_timeout is not None and stalled_for >= stall_timeout and not awaits_timeout:
            if max(judge.surely_stalled_for, silence) >= stall_timeout:
                return self._end(f"{quiet}; ending the job, as --stall-timeout asks", STALLED)
            if not judge.surely_stalled_for and not self._heartbeat:
                self._note_blindness()
        if stalled_for >= timeout and not judge.deadlocked_for and not self._stall_reported:
            self._stall_reported = True
            self._report(f"{quiet}, but no deadlock is proved; the job goes on")
        return None

    def _check(self, check: Callable[[], Snapshot]) -> bool:
        """Whether the job, which has ended, made errors."""
        try:
            snapshot = check()
        except Exception as error:  # The job must not lose its exit status to the check.
            self._reporter.say(f"the job could not be checked: {error}")
            return False
        assert snapshot.diagnosis is not None
        if snapshot.diagnosis.findings:
            # The check names an exit without MPI_Finalize too. What follows from any other failure matters less.
            kinds = {p.failure.kind for p in (self._failure or Snapshot()).processes if p.failure}
            self._reporter.report("the job has ended", snapshot, saves=kinds <= {"exit"})
            return True
        for limit in snapshot.diagnosis.limits:
            self._reporter.say(limit)
        return False

    def _after_the_end(self) -> None:
        if self._launcher.status and not self._has_failed:
            self._linger(LAST_WORD_SECONDS)
            if not self._launcher.is_interrupted and self._job.alarms():
                self._report_failure()
        elif self._has_new_failure():
            self._report_failure()
        if self._launcher.was_terminated():
            self._report_termination()

    def run(self, check: Callable[[], Snapshot] | None) -> int:
        """The status is negative if the launcher died of a signal."""
        with contextlib.closing(self._job):
            while (event := self._wait(self._pause())) != child.ENDED:
                if event in (child.TERMINATED, child.TERMINATED_ALONE):
                    self._on_termination(ranks_are_going=event == child.TERMINATED)
                    continue
                self._look()
                if event == child.ASKED_ALONE:
                    self._launcher.pass_on(folding.samples(self._judge.report.processes), self._job.signal_ranks)
                if event:
                    self._snapshot()
                may_act = self._launcher.status is None and not self._has_new_failure()
                if may_act and (status := self._act()) is not None:
                    return status
            self._after_the_end()
        has_errors = check is not None and self._check(check)
        return self._launcher.status or (FOUND_ERRORS if has_errors else 0)
