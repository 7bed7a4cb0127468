"""The launcher, run so that its input, output, signals and exit status are as if we were not there."""

from __future__ import annotations

import contextlib
import os
import queue
import resource
import signal
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence

from ...base import blocking, commands, procfs
from ...collect import discover
from ...errors import Error
from ...model import Process
from ...targets import activity
from .clock import AwakeClock

INTERRUPTIONS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
PASSED_ON = {*INTERRUPTIONS, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM}
ENDINGS = (os.CLD_EXITED, os.CLD_KILLED, os.CLD_DUMPED)
ENDED = "ended"
ASKED, ASKED_ALONE = "asked", "asked alone"  # For a report, by a signal that the launcher has had too, or has not.
TERMINATED, TERMINATED_ALONE = "terminated", "terminated alone"  # Likewise, by SIGTERM.
WOKEN = "woken"
LAST_LOOK_SECONDS = 1.5  # SIGTERM is held up for this long at most.
WITNESS_SECONDS = 0.05  # A scheduler signals a job's processes one after another.


class _Witness:
    """An idle process beside the launcher, which blocks the signals that we pass on.

    Nothing in a signal says whether it was sent to us alone, or to all of our process group or job. If it is
    pending here too, then the launcher has had it. `cat` ends when we do, and a kill by our name misses it.
    """

    def __init__(self, signals: Collection[int]) -> None:
        self._signals = signals
        self._start()

    def _start(self) -> None:
        their_end, self._lifeline = os.pipe()
        streams = [(os.POSIX_SPAWN_DUP2, their_end, number) for number in (0, 1, 2)]
        self._pid = os.posix_spawn("/bin/cat", ["cat"], {}, file_actions=streams, setsigmask=self._signals)
        self._counted = 0
        os.close(their_end)

    def _pending(self) -> int:
        return int(procfs.read(f"{self._pid}/status").partition(b"ShdPnd:")[2][:17].strip() or b"0", 16)

    def has_had(self, number: int) -> bool:
        """Only a new witness can show the same signal again. It starts once each of its signals has been asked for."""
        bit = 1 << (number - 1)
        if not self._pending() & bit:
            time.sleep(WITNESS_SECONDS)
        pending = self._pending()
        self._counted |= pending & bit
        if pending and pending == self._counted:
            os.close(self._lifeline)
            os.waitpid(self._pid, 0)
            self._start()
        return bool(pending & bit)


def _is_hydra(launcher: int) -> bool:
    """Once Hydra has passed on any signal, it may give status 0 for a rank that crashes."""
    return "hydra" in os.path.basename(procfs.link(f"{launcher}/exe") or "")


class Child:
    def __init__(self, command: Sequence[str], environment: Mapping[str, str], snapshot_signal: signal.Signals) -> None:
        self._events: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._snapshot_signal = snapshot_signal
        self._signals = PASSED_ON | {snapshot_signal}
        self.status: int | None = None  # Negative for a signal.
        self.is_interrupted = False  # The job has been told to end, so ranks that do have not failed.
        self._has_had_sigterm = False
        self._may_pass = threading.Event()
        self.on_late_report: Callable[[], None] = lambda: None  # Called if nobody has answered SIGTERM in time.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        # The tools that a look runs inherit this mask. SIGCHLD must stay out of it, or gdb hangs, holding a rank.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, self._signals)
        self._witness, self.clock = _Witness(self._signals), AwakeClock()
        try:
            self.pid = os.posix_spawnp(
                command[0], list(command), environment, setsigmask=mask, setsigdef=commands.IGNORED_BY_PYTHON
            )
        except OSError as error:
            raise Error(f"cannot run {command[0]}: {error.strerror}; put the launcher's command after --") from None
        for task in (self._await_end, self._relay, self.clock.run):  # These act at once, even during a long look.
            blocking.start_thread(task)

    def _await_end(self) -> None:
        # WNOWAIT keeps the pid from being reused, and leaves a stop for the look that caused it.
        while not (change := os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOWAIT)) or change.si_code not in ENDINGS:
            time.sleep(0.01)
        self.status = change.si_status if change.si_code == os.CLD_EXITED else -change.si_status
        self._events.put(ENDED)

    def _relay(self) -> None:
        while self.status is None:
            number = signal.sigwait(self._signals)
            is_first_sigterm = number == signal.SIGTERM and not self._has_had_sigterm
            if number != self._snapshot_signal:
                self.is_interrupted |= number in INTERRUPTIONS
                self._has_had_sigterm |= is_first_sigterm
            with contextlib.suppress(OSError):  # A set-uid launcher may be out of our reach.
                has_had_it = self._witness.has_had(number) and os.getpgid(self.pid) == os.getpgrp()
                if number == self._snapshot_signal:
                    self._events.put(ASKED if has_had_it else ASKED_ALONE)
                elif is_first_sigterm:
                    self._terminate(has_had_it)
                elif not has_had_it:
                    os.kill(self.pid, number)

    def _terminate(self, has_had_it: bool) -> None:
        self._events.put(TERMINATED if has_had_it else TERMINATED_ALONE)
        was_answered = self._may_pass.wait(LAST_LOOK_SECONDS)
        if not has_had_it:
            os.kill(self.pid, signal.SIGTERM)
        if not was_answered:
            self.on_late_report()

    def let_signal_pass(self) -> None:
        """The answer to either event for SIGTERM."""
        self._may_pass.set()

    def was_terminated(self) -> bool:
        """The launcher may have died of SIGTERM before ours was taken."""
        return self._has_had_sigterm or (
            self._snapshot_signal != signal.SIGTERM and signal.SIGTERM in signal.sigpending()
        )

    def wake(self) -> None:
        self._events.put(WOKEN)

    def pass_on(self, ranks: Sequence[Process], to_ranks: Callable[[int], None]) -> None:
        """The signal that asked for a report, if the job handles it. A launcher would kill ranks that do not."""
        number, table = self._snapshot_signal, discover.Table()
        launcher = discover.launcher_under(table, self.pid)
        own = activity.signals(self.pid) if launcher != self.pid else None  # A script may trap it.
        handled = [rank.signals for rank in ranks if rank.condition != "dead"]
        with contextlib.suppress(OSError):
            if own and number in own.caught:
                os.kill(self.pid, number)
            elif handled and all(each and number in each.caught + each.blocked for each in handled):
                if launcher and _is_hydra(launcher):
                    to_ranks(number)
                else:
                    os.kill(launcher or self.pid, number)

    def wait(self, seconds: float) -> str | None:
        """One of the events above, or None when the time is up."""
        with contextlib.suppress(queue.Empty):
            return self._events.get(timeout=min(max(seconds, 0), threading.TIMEOUT_MAX))
        return None


def exit_status(status: int) -> int:
    """Die of the launcher's signal, since a shell treats that differently from any exit status."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError, ValueError):
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
        signal.raise_signal(-status)  # In this thread: the relay would take a signal that was sent to the process.
    return status if status >= 0 else 128 - status
