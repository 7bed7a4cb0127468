"""Run a job. If it deadlocks, say why, save a report, and end it.

A slow or computing job is never ended. A stall that is not a proved deadlock is
reported once, and ended only with --stall-timeout.

exit status: the job's own; 3 if it was ended for a deadlock, 5 for a stall;
6 if it succeeded and --check found errors

examples:
  mpiqueues watch --timeout 60 -- mpirun -n 8 ./app
  mpiqueues watch --track --output hang.json -- srun ./app
  mpiqueues watch --check -- mpirun -n 4 ./tests
"""

from __future__ import annotations

import argparse
import contextlib
import os
import shutil
import signal
import sys
import time

from ..base import procfs
from ..base.text import safe
from ..collect.cluster.reach import marked
from ..diagnosis import report_on, with_reasons, without_values
from ..errors import Error
from ..launch.watchdog import child
from ..launch.watchdog.judge import Judge
from ..launch.watchdog.subject import Subject
from ..model import Process, Snapshot, ranks
from ..proof import folding
from ..readers.options import Options
from ..report.views import report
from . import nodes, options, terminal

DEADLOCKED, STALLED = 3, 5
SHORTEST_PERIOD = 0.5
LOOKS_PER_TIMEOUT = 4
REST_PER_LOOK = 250  # Between looks at a healthy job, rest this many times what a look cost.


def _signal(text: str) -> signal.Signals:
    with contextlib.suppress(KeyError, ValueError):
        number = (
            signal.Signals(int(text)) if text.isdigit() else signal.Signals["SIG" + text.upper().removeprefix("SIG")]
        )
        if number not in (signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD):
            return number
    raise argparse.ArgumentTypeError(f"{text!r} is not a signal that can be caught; try USR1")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--timeout",
        type=options.seconds,
        default=60,
        metavar="SECONDS",
        help="end a job deadlocked this long (default 60)",
    )
    add(
        "--stall-timeout",
        type=options.seconds,
        metavar="SECONDS",
        help="also end one whose ranks wait and none communicates for this long",
    )
    add("--output", metavar="FILE", help="the JSON report, with a page beside it (default mpiqueues-ID.json)")
    add("--cores", metavar="DIR", help="save each rank's core here before ending the job")
    options.add_no_values(parser)
    add("--track", action="store_true", help="load the tracker into the ranks, for a proof on any MPI")
    add("--check", action="store_true", help="track, and when the job ends report the errors that MPI let pass")
    add(
        "--synchronous",
        action="store_true",
        help="track, and make sends synchronous, to expose a reliance on buffering",
    )
    add("--mpicc", metavar="WRAPPER", help="with --track: the program's MPI, where a script hides it")
    add(
        "--signal",
        type=_signal,
        default=signal.SIGUSR1,
        metavar="NAME",
        help="report at once on this signal, and pass it on if the job handles it (default USR1)",
    )
    nodes.add_settings(parser.add_argument_group("jobs on many nodes"))
    add("command", nargs=argparse.REMAINDER, metavar="-- LAUNCHER...")


def _is_unreadable(process: Process) -> bool:
    return process.condition in ("forbidden", None) and not process.threads and process.communicators is None


class Watch:
    def __init__(self, arguments: argparse.Namespace, launcher: child.Child, output: str) -> None:
        self._arguments, self._launcher, self._output = arguments, launcher, output
        self._subject = Subject(launcher.pid, nodes.settings(arguments), Options(spare_progress=True))
        self._judge = Judge()
        self._said: set[str] = set()
        self._troubles: set[str] = set()
        self._stall_reported = self._deadlock_reported = False
        self._cost = 0.0

    @staticmethod
    def _say(*lines: str) -> None:
        with contextlib.suppress(OSError):
            terminal.write(sys.stderr, lines)

    def _warn(self, text: str) -> None:
        if text not in self._said and len(self._said) < 20:
            self._said.add(text)
            self._say(f"mpiqueues: {safe(text)}")

    def _note(self, *troubles: str) -> None:
        """Only what lasts for two looks is worth a word: a job that is starting or ending is hard to read."""
        for text in troubles:
            if text in self._troubles:
                self._warn(text)
        self._troubles = set(troubles)

    def _report(self, occasion: str, goes_on: bool = True, checked: Snapshot | None = None) -> None:
        page = self._output.removesuffix(".json") + ".html"
        try:
            snapshot = checked or self._judge.report
            if self._arguments.no_values and not checked:
                snapshot = with_reasons(report_on(without_values(snapshot)), None)
            elif not checked:
                snapshot = with_reasons(snapshot, self._subject.scopes)
            reach = report.Reach(job=(str(self._launcher.pid),) if goes_on else None)
            self._say(f"mpiqueues: {occasion}", *report.render(snapshot, terminal.style_for(sys.stderr), reach=reach))
            options.save(snapshot, json=self._output, html=page)
            self._say(safe(f"mpiqueues: saved {self._output} and {page}"))
        except Exception as error:  # The job must not lose its watchdog, or its exit status, to a report.
            self._warn(str(error))

    def _look(self) -> None:
        """Whatever goes wrong with a look, the job must go on."""
        now = self._launcher.clock.now
        began, key = now(), self._subject.key
        try:
            look = self._subject.look()
            if key != self._subject.key:
                self._judge = Judge()
            self._judge.take(look, began, now())
        except Exception as error:
            self._judge = Judge()
            self._note(f"cannot look at the job: {error}")
            return
        self._cost = now() - began  # Unlike our own CPU time, this covers the other nodes' collectors.
        unread = (p.unknown.get("communicators") for p in folding.samples(look.processes) if _is_unreadable(p))
        self._note(*(f"a deadlock may go unnoticed: {text}" for text in (*look.problems, *unread)))

    def _snapshot(self) -> None:
        time.sleep(SHORTEST_PERIOD)
        self._look()
        if self._judge.report.processes:
            self._report("the job now, as asked")
        else:  # An empty report must not replace an earlier one.
            reason = min(self._troubles, default="the command has no MPI ranks at the moment")
            self._say(safe(f"mpiqueues: nothing to report: {reason}"))

    def _end(self, occasion: str, status: int) -> int:
        self._report(occasion, goes_on=False)
        try:
            if self._arguments.cores:
                self._subject.save_cores(self._arguments.cores)
        except (Error, OSError) as error:
            self._warn(str(error))
        for problem in self._subject.end():
            self._warn(problem)
        return status

    def _pause(self) -> float:
        """Until the next look."""
        timeout, stall_timeout = self._arguments.timeout, self._arguments.stall_timeout
        shortest = timeout if stall_timeout is None else min(timeout, stall_timeout)
        period: float = shortest / LOOKS_PER_TIMEOUT
        if 0 < self._judge.deadlocked_for < timeout:
            period = min(period, timeout - self._judge.deadlocked_for)
        elif self._judge.report.diagnosis and self._judge.report.diagnosis.verdict == "running":
            period = max(period, min(shortest, REST_PER_LOOK * self._cost))
        return max(period, SHORTEST_PERIOD)

    def _note_blindness(self) -> None:
        """Hardware counters take three looks to show that a call has not returned."""
        changes = (process.change for process in folding.samples(self._judge.report.processes))
        if any(change and change.looks > 2 for change in changes):
            self._warn(
                "--stall-timeout cannot tell this job's progress from a stall, so it will not end it; add --track"
            )

    def _act(self) -> int | None:
        judge, timeout, stall_timeout = self._judge, self._arguments.timeout, self._arguments.stall_timeout
        if judge.is_confirmed and judge.deadlocked_for >= timeout:
            if judge.is_idle_for(timeout):
                return self._end(f"the job has been deadlocked for {judge.deadlocked_for:.0f} s; ending it", DEADLOCKED)
            if not self._deadlock_reported:
                self._deadlock_reported = True
                others = ranks.phrase(judge.at_work) if judge.at_work else "other ranks"
                self._report(f"the job is deadlocked, but {others} may still be at work; it will be ended after that")
        if not judge.stalled_for:
            self._stall_reported = False
            return None
        awaits_timeout = judge.deadlocked_for and not self._deadlock_reported
        quiet = f"no rank has been seen to communicate for {judge.stalled_for:.0f} s"
        if stall_timeout is not None and judge.stalled_for >= stall_timeout and not awaits_timeout:
            if judge.surely_stalled_for >= stall_timeout:
                return self._end(f"{quiet}; ending the job, as --stall-timeout asks", STALLED)
            if not judge.surely_stalled_for:
                self._note_blindness()
        if judge.stalled_for >= timeout and not judge.deadlocked_for and not self._stall_reported:
            self._stall_reported = True
            self._report(f"{quiet}, but no deadlock is proved; the job goes on")
        return None

    def _check(self, folder: str) -> bool:
        """Whether the job, which has ended, made errors."""
        from ..launch.watchdog import check

        try:
            snapshot = check.report(folder)
        except Exception as error:  # The job must not lose its exit status to the check.
            self._warn(f"the job could not be checked: {error}")
            return False
        assert snapshot.diagnosis is not None
        if snapshot.diagnosis.findings:
            self._report("the job has ended", goes_on=False, checked=snapshot)
            return True
        for limit in snapshot.diagnosis.limits:
            self._warn(limit)
        return False

    def run(self, journals: str | None) -> int:
        """The status is negative if the launcher died of a signal."""
        with contextlib.closing(self._subject):
            while (event := self._launcher.wait(self._pause())) != child.ENDED:
                self._look()
                if event == child.ASKED_ALONE:
                    self._launcher.pass_on(folding.samples(self._judge.report.processes))
                if event:
                    self._snapshot()
                if self._launcher.status is None and (status := self._act()) is not None:
                    return status
        has_errors = journals is not None and self._check(journals)
        return self._launcher.status or (options.FOUND_ERRORS if has_errors else 0)


def run(arguments: argparse.Namespace) -> int:
    command = arguments.command[arguments.command[:1] == ["--"] :]
    if not command:
        arguments.parser.error("give the launcher's command, as in: mpiqueues watch -- mpirun -n 4 ./app")
    output = arguments.output or f"mpiqueues-{os.environ.get('SLURM_JOB_ID') or os.getpid()}.json"
    if arguments.output and (os.path.isdir(output) or not os.access(os.path.dirname(os.path.abspath(output)), os.W_OK)):
        raise Error(f"the report could not be written to {output}; choose a file in a writable folder")
    # As we were given it: Python adds LC_CTYPE to its own.
    environment = procfs.environment(os.getpid()) or dict(os.environ)
    with contextlib.ExitStack() as cleanup:
        journals = None
        if arguments.check:
            from ..launch.watchdog import check

            journals = check.make_folder(output)
            cleanup.callback(shutil.rmtree, journals, ignore_errors=True)
        if arguments.track or arguments.check or arguments.synchronous:
            from ..launch.watchdog import tracking

            command, environment = tracking.prepare(
                command, environment, arguments.mpicc, arguments.synchronous, journals
            )
        status = Watch(arguments, child.Child(command, marked(environment), arguments.signal), output).run(journals)
    return child.exit_status(status)
